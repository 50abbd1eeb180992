template_sources += files(
)
