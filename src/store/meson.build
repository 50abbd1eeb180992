store_sources = files(
  'database.c',
  'events.c',
  'sandboxes.c',
  'schema.c',
)
