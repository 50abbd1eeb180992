fleet_sources = files(
  'credentials.c',
  'ids.c',
  'records.c',
)
