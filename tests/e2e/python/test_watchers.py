import pytest
from e2b import FileNotFoundException, FilesystemEventType, InvalidArgumentException
from harness import wait_for

from guest import assert_answers
from wire import assert_rpc_error, frame

CREATE, WRITE = FilesystemEventType.CREATE, FilesystemEventType.WRITE
FOLDER = "/tmp/watched"


@pytest.fixture
def watch(sandbox):
    sandbox.commands.run(f"mkdir -p {FOLDER}/old/deep")
    return lambda **options: sandbox.files.watch_dir(FOLDER, **options)


def events_until(watcher, name, kind):
    seen = []

    def arrived():
        seen.extend(watcher.get_new_events())
        return any((event.name, event.type) == (name, kind) for event in seen)

    wait_for(arrived, f"{kind} of {name}")
    return seen


def test_every_kind_of_event_comes_once_in_order(sandbox, watch):
    watcher = watch()
    sandbox.commands.run("echo x >a; chmod 600 a; mv a b; rm b", cwd=FOLDER)
    seen = [
        (event.type.value, event.name) for event in events_until(watcher, "b", FilesystemEventType.REMOVE)
    ]
    assert seen == [
        ("create", "a"),
        ("write", "a"),
        ("chmod", "a"),
        ("rename", "a"),
        ("create", "b"),
        ("remove", "b"),
    ]
    assert watcher.get_new_events() == []


def test_a_plain_watch_ignores_subfolders(sandbox, watch):
    watcher = watch()
    sandbox.commands.run("touch old/hidden last", cwd=FOLDER)
    assert {event.name for event in events_until(watcher, "last", CREATE)} == {"last"}


def test_a_recursive_watch_follows_old_new_and_renamed_folders(sandbox, watch):
    watcher = watch(recursive=True)
    for command, name in [
        ("touch old/deep/a", "old/deep/a"),
        ("mkdir -p new/deep && touch new/deep/b", "new/deep/b"),
        ("mv old renamed", "renamed"),
        ("touch renamed/deep/c", "renamed/deep/c"),
    ]:
        sandbox.commands.run(command, cwd=FOLDER)
        events_until(watcher, name, CREATE)


def test_an_event_can_carry_its_entry(sandbox, watch):
    watcher = watch(include_entry=True)
    sandbox.files.write(f"{FOLDER}/a 🐇", "hello")
    written = [event for event in events_until(watcher, "a 🐇", WRITE) if event.type == WRITE][-1]
    assert (written.entry.path, written.entry.size) == (f"{FOLDER}/a 🐇", 5)


def test_a_folder_of_the_template_can_be_watched(sandbox):
    watcher = sandbox.files.watch_dir("/etc")
    sandbox.files.write("/etc/debian_version", "changed")
    events_until(watcher, "debian_version", WRITE)


def test_watchers_of_one_folder_are_independent(sandbox, watch):
    first, second, stopped = watch(), watch(), watch()
    stopped.stop()
    sandbox.files.write(f"{FOLDER}/a", "")
    events_until(first, "a", CREATE)
    events_until(second, "a", CREATE)


def test_a_burst_loses_nothing(sandbox, watch):
    watcher = watch()
    sandbox.commands.run("seq 1000 | xargs mkdir", cwd=FOLDER)
    assert [event.name for event in events_until(watcher, "1000", CREATE)] == [str(n) for n in range(1, 1001)]


def test_a_flood_that_nobody_polls_harms_nothing(sandbox, watch):
    watch()
    flood = "import os\nfor n in range(60000):\n    os.mkdir('d')\n    os.rmdir('d')"
    sandbox.commands.run(flood, shell=["python", "-c"], cwd=FOLDER)
    assert_answers(sandbox)


def test_stopped_watchers_are_given_back(sandbox, watch):
    # More than the kernel's usual limit on inotify instances.
    for _ in range(1100):
        watch().stop()
    watcher = watch()
    sandbox.files.write(f"{FOLDER}/a", "")
    events_until(watcher, "a", CREATE)


def test_only_a_folder_can_be_watched(sandbox):
    with pytest.raises(FileNotFoundException, match="absent"):
        sandbox.files.watch_dir("absent")
    with pytest.raises(InvalidArgumentException, match="/etc/passwd"):
        sandbox.files.watch_dir("/etc/passwd")


def test_a_removed_watcher_is_not_found(envd):
    watcher = envd.filesystem("CreateWatcher", {"path": "/tmp"}).json()
    assert envd.filesystem("RemoveWatcher", watcher).json() == {}
    for method in ("GetWatcherEvents", "RemoveWatcher"):
        assert_rpc_error(envd.filesystem(method, watcher), 404, "not_found")


def test_the_frames_of_a_watch_stream(sandbox, envd):
    headers = {"Keepalive-Ping-Interval": "1"}
    with envd.stream("/filesystem.Filesystem/WatchDir", frame({"path": "/tmp"}), headers) as frames:
        assert [next(frames), next(frames)] == [(0, {"start": {}}), (0, {"keepalive": {}})]
        sandbox.commands.run("mkdir /tmp/a")
        event = next(message for _, message in frames if "keepalive" not in message)
    assert event == {"filesystem": {"name": "a", "type": "EVENT_TYPE_CREATE"}}
