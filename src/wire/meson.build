wire_sources = files(
  'capture_routes.c',
  'capture_steering.c',
  'egress.c',
  'execution.c',
  'frame.c',
  'guest.c',
  'message.c',
  'seal.c',
  'sha256.c',
  'share.c',
  'side.c',
  'warden.c',
)
