images_sources += files(
  'commands.c',
  'digest.c',
  'export.c',
  'layer.c',
  'tar.c',
  'unpack.c',
)
