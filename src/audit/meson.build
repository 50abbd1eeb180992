audit_sources = files(
  'call.c',
  'change_list.c',
  'excerpt.c',
  'expiry.c',
  'flood.c',
  'reading.c',
  'record.c',
  'reserve.c',
  'tally.c',
  'trail.c',
  'verifier.c',
)
subdir('export')
