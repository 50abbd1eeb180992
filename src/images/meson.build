images_sources = files('main.c', '../wire/transit.c', '../wire/transit_ends.c')

foreach folder : ['parcels', 'registry', 'site', 'trees']
  subdir(folder)
endforeach
