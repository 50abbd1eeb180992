tree_sources = files(
)
