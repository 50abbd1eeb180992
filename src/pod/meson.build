pod_sources = files(
  'porter.c',
  'prepare.c',
  'tables.c',
)
