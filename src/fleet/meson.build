fleet_sources = files(
  'credentials.c',
  'ids.c',
  'leftovers.c',
  'records.c',
)
