wire_sources = files(
  'frame.c',
  'guest.c',
  'warden.c',
)
