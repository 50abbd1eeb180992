wire_sources = files(
  'egress.c',
  'frame.c',
  'guest.c',
  'seal.c',
  'warden.c',
)
