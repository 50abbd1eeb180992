foreach folder : ['base', 'http', 'kube', 'wire', 'tree', 'store', 'fleet', 'audit', 'rules', 'guest', 'monitor', 'images', 'warden', 'egress', 'sandbox',
                  'pod', 'template', 'cluster', 'api', 'cli']
  subdir(folder)
endforeach

src = include_directories('.')

# Agents and monitors are static and on musl: they must run in any root, start in microseconds and stay small.
static_base = files('base/buffer.c', 'base/clock.c', 'base/error.c', 'base/file.c', 'base/memory.c', 'base/text.c', 'wire/frame.c')
static_side = side_sources + files('wire/capture_routes.c', 'wire/message.c', 'wire/side.c')
agent_base = guest_sources + tree_sources + files('wire/execution.c', 'wire/guest.c')
monitor_base = static_side + monitor_sources + files('guest/loop.c')
static_compiler = find_program('musl-gcc')
# The kernel's headers are with the system's libc.
kernel_headers = ['-idirafter/usr/include', '-idirafter/usr/include/' + run_command(static_compiler, '-print-multiarch', check: true).stdout().strip()]
static_flags = ['-std=gnu17', '-O2', '-Wall', '-Wextra', '-Werror', '-ffunction-sections', '-fdata-sections',
                '-I' + meson.current_source_dir()] + common_flags + hardening + kernel_headers
# They share most of their sources, and each is compiled once.
static_objects = {}
static_programs = []
foreach program : [
  ['container-agent', agent_base + container_agent_sources],
  ['gvisor-agent', agent_base + static_side + steward_sources + gvisor_agent_sources + files('wire/capture_redirect.c')],
  ['microvm-agent', agent_base + static_side + steward_sources + microvm_agent_sources + files('wire/capture_steering.c')],
  ['gvisor-monitor', monitor_base + gvisor_monitor_sources + files('wire/execution.c')],
  ['microvm-monitor', monitor_base + microvm_monitor_sources],
  ['pod-agent', agent_base + static_side + steward_sources + pod_agent_sources],
  ['pod-outlet', static_side + jail_sources + pod_outlet_sources + files('guest/loop.c')],
]
  objects = []
  foreach source : static_base + program[1]
    name = 'static_@0@'.format(source).underscorify()
    if name not in static_objects
      static_objects += {name: custom_target(
        input: source,
        output: name + '.o',
        depfile: name + '.d',
        command: [static_compiler, static_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
      )}
    endif
    objects += static_objects[name]
  endforeach
  static_programs += custom_target(
    program[0],
    input: objects,
    output: program[0],
    command: [static_compiler, '-static', '-s', '-Wl,--gc-sections', '-o', '@OUTPUT@', '@INPUT@'],
  )
endforeach
agent = static_programs[0]
# Never built. It puts their sources into compile_commands.json, for clang-tidy and editors.
static_library(
  'guest',
  guest_sources + container_agent_sources + side_sources + steward_sources + gvisor_agent_sources + microvm_agent_sources
  + monitor_sources + gvisor_monitor_sources + microvm_monitor_sources + pod_agent_sources + pod_outlet_sources,
  include_directories: src,
  build_by_default: false,
)

ram_shim = shared_module('ram-shim', 'monitor/microvm/ram_shim.c', include_directories: src, link_args: ['-s'],
                         c_args: ['-fno-sanitize=all'], override_options: ['b_sanitize=none'])
criu_shim = shared_module('criu-shim', 'warden/tiers/container/criu_shim.c', link_args: ['-s'],
                          c_args: ['-fno-sanitize=all'], override_options: ['b_sanitize=none'])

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

base_libraries = [
  dependency('libevent_core'),
  dependency('jansson'),
  dependency('inih'),
  dependency('threads'),
  cc.find_library('boost_context', static: true),
]
# Its loops see every byte. Under the sanitizers they take most of the time unless optimised.
base_options = get_option('b_sanitize') == 'none' ? [] : ['optimization=1']
base_dep = declare_dependency(
  link_with: static_library('base', base_sources, include_directories: src, dependencies: base_libraries,
                            override_options: base_options),
  include_directories: src,
  dependencies: base_libraries,
)

# A program of its own, since its libraries would slow every start of the CLI and every clone of a worker.
images_program = executable(
  'hutch-images',
  images_sources + tree_sources + sanitizer_options,
  dependencies: [base_dep, dependency('libarchive'), dependency('libcurl'), dependency('libcrypto'), dependency('zlib'),
                 dependency('libzstd')],
  link_args: ['-s'],
)

recipes = custom_target(
  'recipes',
  output: 'recipes',
  depfile: 'recipes.d',
  command: [files('../scripts/pack-recipes'), '@OUTPUT@', '@DEPFILE@'],
)

# The header holds each file's checksum too, so that what embeds it is compiled again when it changes.
embedded_files = custom_target(
  'embedded_files.h',
  input: static_programs + ['../templates/base/build', '../templates/base/furnish', 'api/native/openapi.json',
          '../scripts/build-criu', criu_shim, ram_shim, 'warden/tiers/gvisor/helper', 'warden/tiers/microvm/helper',
                           images_program, recipes] + console_files,
  output: 'embedded_files.h',
  command: [
    'sh', '-c', '''for name in AGENT GVISOR_AGENT MICROVM_AGENT GVISOR_MONITOR MICROVM_MONITOR POD_AGENT POD_OUTLET BASE_SCRIPT FURNISH_SCRIPT OPENAPI CRIU_SCRIPT CRIU_SHIM RAM_SHIM GVISOR_SCRIPT MICROVM_SCRIPT IMAGES_PROGRAM RECIPES PAGE_JS PAGE_CSS FRAME_JS FRAME_CSS; do echo "#define EMBEDDED_$name $0$1$0 /* $(cksum <"$1") */"; shift; done''',
    '"', '@INPUT@',
  ],
  capture: true,
)

layers = [
  ['http', http_sources + kube_sources, [llhttp, dependency('openssl', version: '>= 3'), dependency('zlib')]],
  ['server', wire_sources + store_sources + fleet_sources + audit_sources + rules_sources + warden_sources + egress_sources + sandbox_sources
             + pod_sources + template_sources + cluster_sources + api_sources + [embedded_files], [
    dependency('sqlite3'), dependency('libseccomp'), dependency('libcares'), dependency('libmnl'), dependency('libzstd'),
  ]],
]

# Gives http_dep and server_dep, each holding those before it.
below = [base_dep]
foreach layer : layers
  library = static_library(layer[0], layer[1], include_directories: src, dependencies: layer[2] + below)
  below = [declare_dependency(link_with: library, include_directories: src, dependencies: layer[2] + below)]
  set_variable(layer[0] + '_dep', below[0])
endforeach
