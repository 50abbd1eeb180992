template_sources = files(
  'build.c',
  'build_log.c',
  'builder.c',
  'cache.c',
  'catalog.c',
  'catalog_changes.c',
  'catalog_fleet.c',
  'copy.c',
  'image_details.c',
  'origin.c',
  'plan_dockerfile.c',
  'plan_e2b.c',
  'ready_command.c',
  'recipe_claims.c',
  'recipes.c',
  'stage.c',
  'step.c',
  'storage.c',
  'uploads.c',
)

subdir('dockerfile')
