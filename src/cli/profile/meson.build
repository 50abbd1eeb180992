# The header holds the file's checksum too, so that what embeds it is compiled again when it changes.
embedded_profiles = custom_target(
  'embedded_profiles.h',
  input: 'profiles.json',
  output: 'embedded_profiles.h',
  command: ['sh', '-c', 'echo "#define EMBEDDED_PROFILES $0$1$0 /* $(cksum <"$1") */"', '"', '@INPUT@'],
  capture: true,
)

cli_client_sources += [embedded_profiles, files('profile.c', 'provider.c')]
