store_sources = files(
  'database.c',
  'decisions.c',
  'events.c',
  'sandboxes.c',
  'schema.c',
  'secrets.c',
  'shelves.c',
  'templates.c',
)
