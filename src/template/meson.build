template_sources = files(
)

subdir('dockerfile')
