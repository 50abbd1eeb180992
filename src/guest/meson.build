guest_sources = files(
  'agent.c',
  'aide.c',
  'await.c',
  'backlog.c',
  'call.c',
  'chores/accounts.c',
  'chores/changes.c',
  'chores/chores.c',
  'chores/copies.c',
  'chores/readings.c',
  'compare.c',
  'content.c',
  'control.c',
  'dial.c',
  'entry.c',
  'exec_reader.c',
  'execs.c',
  'input.c',
  'likeness.c',
  'link.c',
  'listen.c',
  'loop.c',
  'metadata.c',
  'names.c',
  'operations.c',
  'output.c',
  'process.c',
  'spawn.c',
  'trees.c',
  'user.c',
  'watch.c',
  'watcher.c',
)
container_agent_sources = files(
  'main.c',
)
side_sources = files(
  'side/side_link.c',
  'side/tunnel.c',
)
steward_sources = files(
  'side/steward.c',
)
gvisor_agent_sources = files(
  'gvisor/knock.c',
  'gvisor/main.c',
  'gvisor/memory_guard.c',
  'gvisor/sudo.c',
)
microvm_agent_sources = files(
  'microvm/devices.c',
  'microvm/disks.c',
  'microvm/main.c',
)
pod_agent_sources = files(
  'pod/main.c',
  'pod/report.c',
)
