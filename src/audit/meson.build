audit_sources = files(
  'change_list.c',
  'excerpt.c',
  'expiry.c',
  'flood.c',
  'reading.c',
  'record.c',
  'trail.c',
  'verifier.c',
)
