images_sources += files(
  'commands.c',
)
