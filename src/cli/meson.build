cli_sources = files(
  'approvals.c',
  'completion.c',
  'console.c',
  'doctor.c',
  'env.c',
  'gateway.c',
  'help_text.c',
  'internal_api.c',
  'internal_complete.c',
  'internal_egress.c',
  'internal_pod.c',
  'main.c',
  'manual.c',
  'node.c',
  'purge.c',
  'release.c',
  'report.c',
  'rules.c',
  'serve.c',
  'settings.c',
)

subdir('client')
subdir('profile')
subdir('replay')
subdir('template')
