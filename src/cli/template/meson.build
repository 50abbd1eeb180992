cli_client_sources += files(
  '../template.c',
  'build.c',
  'export.c',
  'interrupt.c',
  'logins.c',
  'pack.c',
  'progress.c',
  'source.c',
  'tar.c',
  'upload.c',
)
