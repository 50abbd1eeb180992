executable(
  'hutch-bench',
  'main.c',
  dependencies: [base_dep, http_dep, dependency('threads')],
  build_by_default: false,
)
