cli_sources = files(
  'approvals.c',
  'completion.c',
  'console.c',
  'doctor.c',
  'env.c',
  'help_text.c',
  'internal_api.c',
  'internal_complete.c',
  'internal_egress.c',
  'main.c',
  'manual.c',
  'release.c',
  'report.c',
  'rules.c',
  'serve.c',
)

subdir('client')
subdir('profile')
subdir('replay')
subdir('template')
