cli_sources = files(
  'doctor.c',
  'env.c',
  'internal_api.c',
  'internal_egress.c',
  'main.c',
  'report.c',
  'serve.c',
)

subdir('client')
subdir('template')
