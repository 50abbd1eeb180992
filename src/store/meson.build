store_sources = files(
  'build_lines.c',
  'database.c',
  'decisions.c',
  'documents.c',
  'events.c',
  'sandboxes.c',
  'schema.c',
  'secrets.c',
  'shelves.c',
  'trail.c',
)
