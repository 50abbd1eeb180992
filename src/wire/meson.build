wire_sources = files(
  'capture_routes.c',
  'capture_steering.c',
  'egress.c',
  'frame.c',
  'guest.c',
  'message.c',
  'seal.c',
  'side.c',
  'warden.c',
)
