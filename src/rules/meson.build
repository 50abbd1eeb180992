rules_sources = files(
  'judge.c',
  'pattern.c',
  'rulebook.c',
)
