"""Each guard is tested by seeing a harmless call refused."""

import json
import os
import shlex
import socket
from pathlib import Path

import host
import pytest

from guest import assert_answers, attempt, install, output

NAMESPACES = ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"]
CAPABILITIES = {
    "CHOWN": 0,
    "DAC_OVERRIDE": 1,
    "FOWNER": 3,
    "FSETID": 4,
    "KILL": 5,
    "SETGID": 6,
    "SETUID": 7,
    "SETPCAP": 8,
    "NET_BIND_SERVICE": 10,
    "SYS_CHROOT": 18,
    "AUDIT_WRITE": 29,
    "SETFCAP": 31,
}
CLONE_FS, CLONE_NEWUSER = 0x200, 0x10000000

# Without a filter, the kernel would answer these with EINVAL, EFAULT, EBADF or EOPNOTSUPP.
FILTERED_CALLS = {
    "add_key": [],
    "bpf": [9999],
    "clone": [CLONE_NEWUSER | CLONE_FS],
    "clone3": [],
    "io_uring_enter": [-1],
    "io_uring_register": [-1],
    "io_uring_setup": [],
    "keyctl": [9999],
    "mount": [],
    "perf_event_open": [],
    "request_key": [],
    "setns": [-1],
    "umount2": [],
    "unshare": [CLONE_NEWUSER | 1],
    "userfaultfd": [-1],
}


def id_range(pid, kind):
    inside, outside, count = map(int, Path(f"/proc/{pid}/{kind}_map").read_text().split())
    assert (inside, count) == (0, 65536)
    return range(outside, outside + count)


def overlap(first, second):
    return first.start < second.stop and second.start < first.stop


def test_every_namespace_is_its_own(sandbox, create):
    command = f"cd /proc/self/ns && readlink {' '.join(NAMESPACES)}"
    ours = [os.readlink(f"/proc/self/ns/{name}") for name in NAMESPACES]
    neighbour = create()
    seen = [*ours, *output(sandbox, command).split(), *output(neighbour, command).split()]
    assert len(set(seen)) == 3 * len(NAMESPACES)


@pytest.mark.parametrize("kind", ["uid", "gid"])
def test_each_sandbox_has_its_own_ids(server, create, kind):
    first, second = (id_range(host.agent_pid(create().sandbox_id), kind) for _ in range(2))
    assert not overlap(first, second)
    api = int(host.status(host.children(server)["hutch-api"])[kind.title()].split()[0])
    for ids in (first, second):
        assert ids.start >= 65536
        assert api not in ids


def test_only_its_own_processes_are_visible(sandbox):
    assert output(sandbox, "exec ps -eo comm=").split() == ["hutch-agent", "ps"]
    assert output(sandbox, "cat /proc/1/comm") == "hutch-agent"


def test_root_has_few_capabilities_and_the_user_none(sandbox):
    allowed = sum(1 << bit for bit in CAPABILITIES.values())
    for command, user, effective in [
        ("cat /proc/self/status", "root", allowed),
        ("sudo cat /proc/self/status", "user", allowed),
        ("cat /proc/self/status", "user", 0),
    ]:
        status = host.parse_status(output(sandbox, command, user=user))
        assert int(status["CapEff"], 16) == effective
        assert int(status["CapBnd"], 16) == allowed
        assert status["Seccomp"] == "2"


def test_the_agent_is_as_confined_as_its_commands(sandbox):
    status = host.status(host.agent_pid(sandbox.sandbox_id))
    wake_alarm = 1 << 35  # Of no use in a user namespace, except to be one that commands lack.
    assert int(status["CapPrm"], 16) & ~sum(1 << bit for bit in CAPABILITIES.values()) == wake_alarm
    assert status["Seccomp"] == "2"
    assert status["Groups"] == ""


@pytest.mark.parametrize("look", ["cat /proc/1/mem", "cat /proc/1/environ", "readlink -v /proc/1/fd/3"])
def test_not_even_root_can_look_into_the_agent(sandbox, look):
    assert "Permission denied" in attempt(sandbox, look, user="root").stderr


def test_root_can_do_its_ordinary_work(sandbox):
    script = "touch /etc/a && chown 1234:4321 /etc/a && chmod 4755 /etc/a && stat -c %u:%g:%a /etc/a"
    assert output(sandbox, f"sudo sh -c '{script}'") == "1234:4321:4755"
    assert output(sandbox, "sudo chroot / su user -c 'id -un'") == "user"
    assert attempt(sandbox, "touch /etc/b").exit_code == 1


def test_dangerous_system_calls_are_filtered(sandbox):
    probe = install(sandbox, "probe_calls.py")
    calls = shlex.quote(json.dumps({**FILTERED_CALLS, "getpid": [], "close": [-1]}))
    answers = json.loads(output(sandbox, f"python {probe} {calls}", user="root"))
    assert (answers.pop("getpid"), answers.pop("close")) == ("allowed", "EBADF")
    assert {name: answer for name, answer in answers.items() if answer not in ("EPERM", "ENOSYS")} == {}


def test_the_core_limit_that_keeps_crashes_from_the_host_cannot_be_changed(sandbox):
    script = "ulimit -c 0 && ulimit -n 99 && cat /proc/self/limits"
    limits = {line[:26].strip(): line[26:].split()[:2] for line in output(sandbox, script).splitlines()}
    assert (limits["Max core file size"], limits["Max open files"]) == (["1", "1"], ["99", "99"])


@pytest.mark.parametrize(
    "command",
    ["unshare --user true", "mount -t tmpfs none /mnt", "mknod /tmp/null c 1 3", "ip link set lo mtu 1500"],
)
def test_root_is_refused(sandbox, command):
    result = attempt(sandbox, command, user="root")
    assert result.exit_code != 0
    assert any(words in result.stderr for words in ("not permitted", "denied", "not implemented"))


def test_only_unix_ip_and_route_sockets_can_be_made(sandbox):
    inet = [(family, kind, 0) for family in (socket.AF_INET, socket.AF_INET6) for kind in (1, 2)]
    allowed = [(socket.AF_UNIX, socket.SOCK_STREAM, 0), *inet, (socket.AF_NETLINK, socket.SOCK_RAW, 0)]
    refused = [
        (socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP),
        (socket.AF_PACKET, socket.SOCK_RAW, 0),
        (socket.AF_VSOCK, socket.SOCK_STREAM, 0),
        (socket.AF_ALG, socket.SOCK_SEQPACKET, 0),
        *((socket.AF_NETLINK, socket.SOCK_RAW, protocol) for protocol in (6, 12, 15, 16)),
    ]
    script = (
        "import socket\n"
        f"for arguments in {json.dumps(allowed + refused)}:\n"
        "    try: socket.socket(*arguments).close(); print('made')\n"
        "    except OSError: print('refused')"
    )
    answers = output(sandbox, script, shell=["python", "-c"], user="root").split()
    assert answers == ["made"] * len(allowed) + ["refused"] * len(refused)


def test_the_only_link_is_a_loopback_of_its_own(server, sandbox):
    assert [link["ifname"] for link in json.loads(output(sandbox, "ip -json link show up"))] == ["lo"]
    assert "via" not in output(sandbox, "ip route show table all")
    result = attempt(sandbox, f"curl --silent --show-error {server.url}/health")
    assert result.exit_code == 7, result.stderr


def test_the_kernels_files_are_masked_or_read_only(sandbox):
    masked = "kcore keys timer_list sched_debug latency_stats acpi scsi".split()
    read_only = ["/proc/sys/kernel/core_pattern", "/proc/sys/net/ipv4/ip_forward", "/proc/sysrq-trigger"]
    paths = [*(f"/proc/{name}" for name in masked), "/sys/firmware"]
    script = (
        "import os\n"
        "kernel = {os.stat(path).st_dev for path in ('/proc', '/sys') if os.path.ismount(path)}\n"
        f"for path in filter(os.path.exists, {paths}):\n"
        "    has_content = os.listdir(path) if os.path.isdir(path) else os.path.isfile(path)\n"
        "    if has_content and os.stat(path).st_dev in kernel: print(path)\n"
        f"for path in {read_only}:\n"
        "    if os.path.isfile(path) and os.access(path, os.W_OK): print(path)"
    )
    assert output(sandbox, script, shell=["python", "-c"], user="root") == ""
    assert attempt(sandbox, "find /sys -mindepth 1 -type f -writable", user="root").stdout == ""


def test_dev_is_minimal_and_works(sandbox):
    devices = set(output(sandbox, "find /dev -xtype c -o -xtype b").split())
    needed = {f"/dev/{name}" for name in "full null ptmx random tty urandom zero".split()}
    assert devices - {"/dev/pts/ptmx", "/dev/stdin"} == needed
    assert (
        output(sandbox, "echo x >/dev/null && head -qc 2 /dev/zero /dev/urandom /dev/random | wc -c") == "6"
    )
    sandbox.commands.run(
        "import multiprocessing, os; multiprocessing.Lock(); os.openpty()", shell=["python", "-c"]
    )


def test_the_servers_files_are_out_of_sight(server, sandbox):
    assert not sandbox.files.exists(str(server.state_dir))
    assert not sandbox.files.exists(f"/proc/1/root/../../..{server.state_dir}")
    agent = host.agent_pid(sandbox.sandbox_id)
    held = [Path(f"/proc/{agent}/fd/{name}") for name in os.listdir(f"/proc/{agent}/fd")]
    assert [path.readlink() for path in held if path.is_dir() and path.stat().st_uid == 0] == []


def test_signals_from_inside_do_not_end_the_sandbox(sandbox):
    attempt(sandbox, "for name in TERM INT HUP STOP KILL; do kill -$name 1; done", user="root")
    assert_answers(sandbox)


def test_the_sandbox_answers_with_its_files_deleted(sandbox):
    for path in ("/usr/bin", "/home/user", "/tmp"):
        sandbox.files.remove(path)
    sandbox.files.write("/tmp/note", "still here")
    assert sandbox.files.read("/tmp/note") == "still here"


def test_api_is_unprivileged(server):
    pid = host.children(server)["hutch-api"]
    for thread in os.listdir(f"/proc/{pid}/task"):
        status = host.status(f"{pid}/task/{thread}")
        assert "0" not in f"{status['Uid']} {status['Gid']} {status['Groups']}".split()
        assert [int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Amb", "Bnd")] == [0] * 5
        assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")


def test_no_root_process_holds_a_client_connection(server, sandbox):
    assert_answers(sandbox)
    table = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    established = {
        f"socket:[{row[9]}]" for row in table if row[1].endswith(f":{server.port:04X}") and row[3] == "01"
    }
    pids = {"supervisor": server.pid, **host.children(server)}
    assert [name for name, pid in pids.items() if established & set(host.open_files(pid))] == ["hutch-api"]


def test_the_state_folder_keeps_its_secrets_from_other_users(server):
    secrets = (server.env["E2B_API_KEY"].encode(), b"PRIVATE KEY")
    tops = [entry for entry in server.state_dir.iterdir() if entry.name != "templates"]
    for path in [*tops, *(below for top in tops if top.is_dir() for below in top.rglob("*"))]:
        folders = [parent for parent in path.parents if parent.is_relative_to(server.state_dir)]
        if path.is_file() and path.stat().st_mode & 0o004 and all(f.stat().st_mode & 0o001 for f in folders):
            assert path.name != "pool.img"
            assert not any(secret in path.read_bytes() for secret in secrets), path
