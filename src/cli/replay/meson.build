cli_client_sources += files(
  '../replay.c',
  'likeness.c',
  'report.c',
  'runs.c',
  'steps.c',
  'terms.c',
)
