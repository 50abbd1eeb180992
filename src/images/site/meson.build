images_sources += files(
  'commands.c',
  'furnish.c',
  'layer.c',
  'machine.c',
  'marks.c',
  'scrub.c',
  'sources.c',
  'view.c',
)
