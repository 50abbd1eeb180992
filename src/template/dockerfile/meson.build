template_sources += files(
  'action_copy.c',
  'actions.c',
  'arguments.c',
  'dockerfile.c',
  'expand.c',
  'ignore.c',
  'instruction.c',
  'lines.c',
  'wildcard.c',
  'words.c',
)
