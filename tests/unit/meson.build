cmocka = dependency('cmocka')

foreach name : ['audit', 'channel', 'config', 'dockerfile', 'encodings', 'export', 'fiber', 'frames', 'http_reader', 'moves', 'output', 'policy', 'rules', 'traffic', 'trail_merge', 'transit', 'tunnel', 'uploads']
  sources = [name + '_test.c']
  if name == 'audit'
    sources += files(
      '../../src/cli/replay/likeness.c',
      '../../src/cli/replay/order.c',
      '../../src/monitor/gvisor/points.c',
    )
  elif name == 'fiber'
    sources += files('../../src/cli/client/signals.c', '../../src/cli/client/terminal.c')
  elif name == 'moves'
    sources += files('../../src/tree/walk.c')
  elif name == 'output'
    sources += files('../../src/guest/output.c')
  elif name == 'tunnel'
    sources += side_sources + files('../../src/guest/loop.c')
  endif
  test(
    name,
    executable(name + '_test', sources, dependencies: [server_dep, cmocka], override_options: ['werror=true'], build_by_default: false),
    protocol: 'tap',
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP', 'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1'},
    timeout: 120,
  )
endforeach

test(
  'sample_config',
  executable('sample_config_test', 'sample_config_test.c', dependencies: [base_dep, cmocka], build_by_default: false),
  protocol: 'tap',
  env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP', 'SAMPLE_CONFIG': meson.project_source_root() / 'packaging/hutch.ini'},
)
