cli_client_sources += files(
  '../replay.c',
  'likeness.c',
  'order.c',
  'report.c',
  'runs.c',
  'steps.c',
  'terms.c',
)
