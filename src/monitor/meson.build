monitor_sources = files(
  'children.c',
  'exits.c',
  'main.c',
  'relay.c',
  'withdraw.c',
)
gvisor_monitor_sources = files(
  'gvisor/execs.c',
  'gvisor/points.c',
  'gvisor/runsc.c',
)
microvm_monitor_sources = files(
  'microvm/qemu.c',
  'microvm/ram.c',
)
