images_sources = files('main.c')

foreach folder : ['registry', 'site', 'trees']
  subdir(folder)
endforeach
