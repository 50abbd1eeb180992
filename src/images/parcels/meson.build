images_sources += files('commands.c', 'pull.c', 'push.c')
