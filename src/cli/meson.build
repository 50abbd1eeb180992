cli_sources = files(
  'doctor.c',
  'env.c',
  'internal_api.c',
  'main.c',
  'report.c',
  'serve.c',
)

subdir('client')
