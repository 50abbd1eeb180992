kube_sources = files(
  'client.c',
  'watch.c',
)
