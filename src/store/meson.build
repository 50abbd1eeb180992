store_sources = files(
  'bookmarks.c',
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
