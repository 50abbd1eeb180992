audit_sources = files(
  'excerpt.c',
  'expiry.c',
  'flood.c',
  'reading.c',
  'record.c',
  'trail.c',
  'verifier.c',
)
