images_sources += files(
  'carry.c',
  'commands.c',
  'digest.c',
  'export.c',
  'layer.c',
  'tar.c',
  'unpack.c',
)
