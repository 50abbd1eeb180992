images_sources += files('commands.c', 'pod_image.c', 'pull.c', 'push.c')
