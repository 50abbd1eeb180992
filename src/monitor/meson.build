# A pod's outlet has these too.
jail_sources = files(
  'exits.c',
  'plan.c',
  'withdraw.c',
)
monitor_sources = jail_sources + files(
  'children.c',
  'main.c',
  'relay.c',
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
pod_outlet_sources = files(
  'pod/outlet.c',
)
