project(
  'hutch',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0.0',
  default_options: ['c_std=gnu17', 'buildtype=debugoptimized', 'warning_level=2', 'werror=true', 'b_pie=true'],
)

cc = meson.get_compiler('c')
fs = import('fs')

# Callbacks and handlers share signatures, so unused parameters are the rule.
common_flags = ['-D_GNU_SOURCE', '-Wno-unused-parameter', '-Wshadow', '-Wvla', '-Wmissing-prototypes']
hardening = ['-fstack-protector-strong', '-fstack-clash-protection']
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  hardening += ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3']
endif

add_project_arguments(common_flags, hardening, '-DHUTCH_VERSION="@0@"'.format(meson.project_version()), language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

sanitizer_options = get_option('b_sanitize') == 'none' ? [] : files('tests/sanitizer_options.c')

subdir('console')
subdir('src')
hutch = executable('hutch', cli_sources + cli_client_sources + sanitizer_options, dependencies: server_dep, install: true)

subdir('share')
subdir('bench')
subdir('tests/unit')
subdir('tests/fuzz')
