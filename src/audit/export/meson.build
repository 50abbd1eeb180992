audit_sources += files(
  'attributes.c',
  'export.c',
  'feed.c',
  'filter.c',
  'otlp.c',
  'page.c',
  'post.c',
  'protobuf.c',
  'spans.c',
  'webhook.c',
)
