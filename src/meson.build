foreach folder : ['base', 'http', 'wire', 'store', 'guest', 'warden', 'egress', 'sandbox', 'api', 'cli']
  subdir(folder)
endforeach

src = include_directories('.')

# The agent is static and on musl: it must run in any template, start in microseconds and stay small.
agent_sources = guest_sources + files(
  'base/buffer.c',
  'base/clock.c',
  'base/error.c',
  'base/file.c',
  'base/memory.c',
  'base/text.c',
  'wire/frame.c',
  'wire/guest.c',
)
agent_compiler = find_program('musl-gcc')
agent_objects = generator(
  agent_compiler,
  output: '@BASENAME@.o',
  depfile: '@BASENAME@.d',
  arguments: ['-std=gnu17', '-O2', '-Wall', '-Wextra', '-Werror', '-ffunction-sections', '-fdata-sections'] + common_flags + hardening + [
    '-I' + meson.current_source_dir(), '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
).process(agent_sources, preserve_path_from: meson.current_source_dir())
agent = custom_target(
  'hutch-agent',
  input: agent_objects,
  output: 'hutch-agent',
  command: [agent_compiler, '-static', '-s', '-Wl,--gc-sections', '-o', '@OUTPUT@', '@INPUT@'],
)
# Never built. It puts the agent's sources into compile_commands.json, for clang-tidy and editors.
static_library('guest', guest_sources, include_directories: src, build_by_default: false)

criu_shim = shared_module('as-root', 'warden/tiers/container/as_root.c', link_args: ['-nostdlib', '-s'],
                          override_options: ['b_sanitize=none'])

# The header holds each file's checksum too, so that what embeds it is compiled again when it changes.
embedded_files = custom_target(
  'embedded_files.h',
  input: [agent, '../templates/base/build', '../templates/base/furnish', 'api/native/openapi.json',
          '../scripts/build-criu', criu_shim],
  output: 'embedded_files.h',
  command: [
    'sh', '-c', '''for name in AGENT BASE_SCRIPT FURNISH_SCRIPT OPENAPI CRIU_SCRIPT CRIU_SHIM; do echo "#define EMBEDDED_$name $0$1$0 /* $(cksum <"$1") */"; shift; done''',
    '"', '@INPUT@',
  ],
  capture: true,
)

# Debian 12 and Ubuntu 24.04 have llhttp only as the sources that Node builds.
llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  llhttp_flags = ['-isystem/usr/share/include/llhttp', '-DLLHTTP_STRICT_MODE=1']
  llhttp = declare_dependency(
    compile_args: llhttp_flags,
    link_with: static_library(
      'llhttp',
      files('/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c'),
      c_args: llhttp_flags + ['-w'],
    ),
  )
endif

layers = [
  ['base', base_sources, [
    dependency('libevent_core'), dependency('jansson'), dependency('inih'), dependency('threads'),
    cc.find_library('boost_context', static: true),
  ]],
  ['http', http_sources, [llhttp, dependency('openssl', version: '>= 3'), dependency('zlib')]],
  ['server', wire_sources + store_sources + warden_sources + egress_sources + sandbox_sources + api_sources + [embedded_files], [
    dependency('sqlite3'), dependency('libseccomp'), dependency('libcares'), dependency('libmnl'),
  ]],
]

# Gives base_dep, http_dep and server_dep, each holding those before it.
below = []
foreach layer : layers
  library = static_library(layer[0], layer[1], include_directories: src, dependencies: layer[2] + below)
  below = [declare_dependency(link_with: library, include_directories: src, dependencies: layer[2] + below)]
  set_variable(layer[0] + '_dep', below[0])
endforeach
