sandbox_sources = files(
  'channel.c',
  'dial.c',
  'guest_call.c',
  'inbound.c',
  'journal.c',
  'lifecycle.c',
  'metrics.c',
  'options.c',
  'recover.c',
  'sandbox.c',
  'template.c',
  'warden_client.c',
)
