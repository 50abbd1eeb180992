tree_sources = files(
  'budget.c',
  'entry.c',
  'match.c',
  'path.c',
  'place.c',
  'read.c',
  'remove.c',
  'sources.c',
  'stream.c',
  'walk.c',
)
