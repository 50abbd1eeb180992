cli_sources = files(
  'approvals.c',
  'doctor.c',
  'env.c',
  'internal_api.c',
  'internal_egress.c',
  'main.c',
  'release.c',
  'report.c',
  'rules.c',
  'serve.c',
)

subdir('client')
subdir('profile')
subdir('replay')
subdir('template')
