# The program writes these itself, so they always fit it.
foreach file : [
  ['hutch.1', ['manual'], get_option('mandir') / 'man1'],
  ['hutch', ['completion', 'bash'], get_option('datadir') / 'bash-completion/completions'],
  ['_hutch', ['completion', 'zsh'], get_option('datadir') / 'zsh/site-functions'],
  ['hutch.fish', ['completion', 'fish'], get_option('datadir') / 'fish/vendor_completions.d'],
]
  custom_target('-'.join(file[1]), output: file[0], command: [hutch, file[1]], capture: true, install: true,
                install_dir: file[2])
endforeach
