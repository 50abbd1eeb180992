# xterm.js is the system's. Version 3 keeps its style sheet apart from its modules.
xterm_css = import('fs').exists('/usr/share/nodejs/xterm/css/xterm.css') ? '/usr/share/nodejs/xterm/css/xterm.css' : '/usr/share/javascript/xterm/xterm.css'
esbuild = [find_program('esbuild'), '--bundle', '--minify', '--target=es2022', '--log-level=warning',
           '--alias:xterm=/usr/share/nodejs/xterm', '--alias:xterm.css=' + xterm_css]

console_sources = files(
  'api.ts',
  'dom.ts',
  'envd.ts',
  'format.ts',
  'frame/main.ts',
  'frame/style.css',
  'main.ts',
  'sandbox/cell.ts',
  'sandbox/diff.ts',
  'sandbox/entry.ts',
  'sandbox/files.ts',
  'sandbox/lines.ts',
  'sandbox/page.ts',
  'sandbox/ports.ts',
  'sandbox/run.ts',
  'sandbox/terminal.ts',
  'sandbox/timeline.ts',
  'sandbox/tree.ts',
  'sandbox/view.ts',
  'steady.ts',
  'style.css',
  'types.ts',
  'views/account.ts',
  'views/inbox.ts',
  'views/latency.ts',
  'views/overview.ts',
  'views/sign-in.ts',
  'views/templates.ts',
  'widgets.ts',
)

console_files = []
foreach name, entry : {'page': 'main.ts', 'frame': 'frame/main.ts'}
  console_files += custom_target(
    name,
    input: entry,
    output: [name + '.js', name + '.css'],
    depend_files: console_sources,
    command: [esbuild, '@INPUT@', '--outfile=@OUTPUT0@'],
  )
endforeach
