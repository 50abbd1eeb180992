"""MCP's tools: what they tell a model, also of what stands in its way."""

import base64
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_for
from mcp_clients import Bare, find, job_in
from outside.names import fresh
from teams import succeed
from travel import accepted

PAGE = 24_000
REMARKS = re.compile(r"\n?(\[[^\n]*\]\n)+\Z")


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared()


@pytest.fixture(scope="module")
def session(server):
    made = Bare(server)
    assert made.sandbox
    return made


def put(session, path, content):
    session.use("write_file", path=path, content=base64.b64encode(content).decode(), base64=True)


def pages(session, tool, **arguments):
    offset = 0
    while offset is not None:
        text = session.use(tool, offset=offset, **arguments)
        assert len(text.encode()) < PAGE + 500
        yield REMARKS.sub("", text)
        more = re.search(r"offset=(\d+) reads on", text)
        offset = more and int(more[1])


def get(session, path):
    return b"".join(map(base64.b64decode, pages(session, "read_file", path=path, base64=True)))


def test_a_command_tells_its_end(session):
    failed = session.use("run_command", fails=True, command="echo out; sleep .05; printf err >&2; exit 3")
    assert failed == "out\nerr\n[exit status 3]\n"
    assert session.run("cat; printf 'a\\0\\377\\033é\\n'") == "a\\x00\\xff\\x1bé\n"
    assert "/nowhere" in session.use("run_command", fails=True, command="true", cwd="/nowhere")
    late = session.use("run_command", fails=True, command="echo $$; exec sleep 600", timeout=3)
    assert "killed at its timeout of 3 s" in late
    session.use("run_command", fails=True, command=f"kill -0 {late.split()[0]}")


def test_a_long_command_goes_on_as_a_job(session):
    job = job_in(session.use("run_command", command="until [ -e go ]; do sleep .01; done; echo done", wait=0))
    assert "still running" in session.use("get_output", job=job, wait=0)
    session.run("touch go")
    assert session.use("get_output", job=job) == "done\n[exit status 0]\n"


@pytest.mark.parametrize("seed", range(3))
def test_long_output_is_cut_and_its_pages_add_up_to_all_of_it(session, seed):
    chance = random.Random(seed)
    forms = {b"a": "a", "é".encode(): "é", "😀".encode(): "😀", b"\xff": "\\xff", b"\0": "\\x00"}
    parts = chance.choices(list(forms), [chance.random() for _ in forms], k=chance.randrange(30_000, 60_000))
    content, whole = b"".join(parts), "".join(forms[part] for part in parts)
    put(session, "long", content)

    text = session.use("run_command", command="cat long")
    start, cut, end = text.removesuffix("\n[exit status 0]\n").split("\n")
    assert len(text.encode()) < PAGE + 500
    assert whole.startswith(start) and whole.endswith(end)
    assert min(len(start.encode()), len(end.encode())) > PAGE / 3
    rest = session.use("get_output", job=job_in(cut), offset=int(find(r"offset=(\d+)", cut)))
    assert whole.startswith(start + REMARKS.sub("", rest))
    assert "".join(pages(session, "get_output", job=job_in(cut))) == whole
    assert "".join(pages(session, "read_file", path="long")) == whole
    assert get(session, "long") == content


def test_of_a_flood_the_ends_are_kept_and_an_endless_one_is_stopped(session):
    text = session.run("seq 400000")
    assert text.startswith("1\n2\n") and text.endswith("399999\n400000\n")
    assert "were not kept" in session.use("get_output", job=job_in(text), offset=1_000_000)
    flood = session.use("run_command", fails=True, command="yes | head -c 20M; sleep 600", wait=55)
    assert "after printing 16 MiB" in flood


def test_files_are_read_by_line_and_as_images(session):
    session.run("seq 100000 > numbers; : > empty; ln -s numbers link")
    assert session.use("read_file", path="link", line=50_000, lines=2).startswith(
        "50000\n50001\n[the file goes"
    )
    assert session.use("read_file", path="numbers", line=100_000) == "100000\n"
    assert session.use("read_file", path="empty") == "[the file is empty]\n"
    for arguments, cause in [
        ({"path": "numbers", "line": 200_000}, "no line 200000"),
        ({"path": "numbers", "offset": 10**9}, "beyond the end"),
        ({"path": "missing"}, "missing"),
        ({"path": "/tmp"}, "directory"),
        ({"path": ""}, "must name a file"),
    ]:
        assert cause in session.use("read_file", fails=True, **arguments)
    picture = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(100_000)
    put(session, "picture", picture)
    _, image = session.result("read_file", path="picture")["content"]
    assert (image["mimeType"], base64.b64decode(image["data"])) == ("image/png", picture)
    session.run("truncate -s 4M picture")
    assert "smaller copy" in session.use("read_file", fails=True, path="picture")


def test_an_edit_changes_only_what_it_names(session):
    name = "a b&c=%41 $(id) é"
    put(session, name, b"\xef\xbb\xbfone\r\ntwo\r\n\xe9\0two\r\n")
    session.run("chmod 750 a\\ b*")
    for old, cause in [("two", "2 times"), ("three", "not in the file"), ("", "is empty")]:
        assert cause in session.use("edit_file", fails=True, path=name, old_text=old, new_text="")
    session.use("edit_file", path=name, old_text="one\ntwo", new_text="1\n2\n3")
    session.use("edit_file", path=name, old_text="two", new_text="4\n5", replace_all=True)
    assert get(session, name) == b"\xef\xbb\xbf1\r\n2\r\n3\r\n\xe9\x004\r\n5\r\n"
    assert session.run("stat -c %a a\\ b*") == "750\n"

    put(session, "shared", b"abcdefgh")
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda c: session.use("edit_file", path="shared", old_text=c, new_text=c.upper()), "abcdefgh"
            )
        )
    assert get(session, "shared") == b"ABCDEFGH"
    session.run("truncate -s 5M shared")
    assert "4 MiB" in session.use("edit_file", fails=True, path="shared", old_text="A", new_text="")


def test_listing_and_searching_take_names_and_patterns_as_text(session):
    session.run(
        "mkdir -p ./-t/{.git,src/deep}; cd ./-t;"
        "echo '-v $(id)' | tee .git/x src/a.py src/deep/b.py src/c.txt;"
        "echo odd > $'caf\\xe9'; touch $'new\\nline'; ln -s src link"
    )
    listed = [line.split("/-t/")[1] for line in session.use("list_files", path="-t").splitlines()]
    assert listed == [".git/", "caf\U0010fee9", "link -> src", "new\\nline", "src/"]
    assert session.use("read_file", path=f"-t/{listed[1]}") == "odd\n"
    assert "/-t/src/deep/b.py" in session.use("list_files", path="-t", depth=3)

    def found(**arguments):
        return sorted(session.use("search_files", path="-t", **arguments).splitlines())

    assert found(pattern=r"-V \$\(", ignore_case=True, glob="*.txt") == ["./-t/src/c.txt:1:-v $(id)"]
    assert len(found(pattern="-v")) == 3
    assert found(glob="src/**/*.py") == found(glob="**/*.py") == ["./-t/src/a.py", "./-t/src/deep/b.py"]
    assert found(glob="./src/{deep/b,c,{x,y}}.{py,txt}") == ["./-t/src/c.txt", "./-t/src/deep/b.py"]
    assert found(glob="{a}.py") == found(glob="{a,") == ["[nothing was found]"]
    assert "too many" in session.use("search_files", fails=True, glob="{a,b}" * 100)
    assert "write [0-9]" in session.use("search_files", path="-t", pattern=r"\d+")
    assert found(pattern="-V") == ["[nothing was found]"]
    assert "Unmatched" in session.use("search_files", fails=True, path="-t", pattern="(")
    assert "No such file" in session.use("search_files", fails=True, path="nowhere", pattern="a")


def test_wrong_arguments_are_told_to_the_model(session):
    for tool, arguments, cause in [
        ("run_command", {}, "command is missing"),
        ("run_command", {"command": ["ls"]}, "must be a string"),
        ("run_command", {"command": "true", "timeout": 0}, "from 1 to 3600"),
        ("run_command", {"command": "true", "allow": "public"}, 'no argument "allow"'),
        ("fork", {"metadata": {"hutch.egress": "public"}}, 'no argument "metadata"'),
        ("fork", {"count": 16}, "from 1 to 15"),
        ("write_file", {"path": "a", "content": "!", "base64": True}, "not base64"),
        ("get_url", {"port": 49983}, "hutch's own"),
    ]:
        assert cause in session.use(tool, fails=True, **arguments)


def test_a_denied_host_is_explained_and_no_tool_brings_it_back(server, world):
    allowed, lent = fresh(), fresh()
    accepted(server.api.post("/secrets", json={"name": "TOKEN", "value": "sk-real", "hosts": [allowed]}))
    session = Bare(server, allow=allowed, secret="TOKEN")
    assert "sk-real" not in session.run(
        f'echo $TOKEN; curl -sf -o /dev/null -H "X: $TOKEN" https://{allowed}/'
    )
    sandbox = session.sandbox
    succeed(server, "allow", sandbox, lent)
    assert f"Network: {allowed}; also {lent}. Variables that stand for secrets: TOKEN" in session.use(
        "status"
    )
    fetch = f"curl -sf -o /dev/null https://{lent}/"
    session.run(fetch)
    saved = find(r"snapshot (\S+)\]", session.use("snapshot"))
    accepted(server.api.put(f"/sandboxes/{sandbox}/network", json={"allowOut": []}))

    session.use("rollback", snapshot=saved)
    fork = find(r"made fork (\w+)", session.use("fork"))
    session.use("rollback", snapshot=saved, sandbox=fork)
    for where in (sandbox, fork):
        for command in (fetch, f"{fetch} || true"):
            text = session.use("run_command", fails=command == fetch, command=command, sandbox=where)
            assert len([line for line in text.splitlines() if lent in line]) == 1, text
            assert "ask the user" in text
    assert "ask the user" not in session.use("run_command", command="true")
    session.end()


def held(text):
    return {"id": find(r"waiting for approval (\w+)", text)}


def test_a_held_call_names_its_approval_and_runs_once(server, overseer):
    session = Bare(server, metadata="hutch.rules=ask command *push*\ndeny command *wipe*")
    push = {"command": "echo push >> log; cat log", "timeout": 30}
    first = session.use("run_command", **push)
    assert [row["id"] for row in overseer.waiting()] == [held(first)["id"]]
    assert "ask command *push*" in first
    again = session.use("run_command", **push, wait=0)
    assert (held(again), job_in(again), len(overseer.waiting())) == (held(first), job_in(first), 1)
    assert session.run("sleep .2; ls") == ""
    overseer.decide(held(first), "approve")
    assert session.use("run_command", **push).startswith("push\n[")

    second = session.use("run_command", **push)
    overseer.decide(held(second), "deny")
    assert "it was denied" in session.use("get_output", fails=True, job=job_in(second))
    session.use("stop_job", job=job_in(session.use("run_command", **push)))
    wait_for(lambda: not overseer.waiting(), "the approval to be withdrawn")
    assert "deny command *wipe*" in session.use("run_command", fails=True, command="echo wipe")
    assert session.run("cat log") == "push\n"
    held(session.use("search_files", pattern="push"))
    session.end()
    assert not overseer.waiting()


def test_held_writes_and_connections_name_their_approvals(server, session, overseer):
    name = fresh()
    put(session, "/tmp/guarded", b"one")
    overseer.rule("ask write /tmp/guarded", f"ask host {name}")
    edit = session.use("edit_file", path="/tmp/guarded", old_text="one", new_text="two")
    assert get(session, "/tmp/guarded") == b"one"
    overseer.decide(held(edit), "approve")
    assert "replaced 1" in session.use("get_output", job=job_in(edit))
    assert get(session, "/tmp/guarded") == b"two"

    fetch = session.use("run_command", command=f"curl -s -o /dev/null -w '%{{http_code}}' http://{name}/")
    assert name in fetch
    overseer.decide(held(fetch), "approve")
    assert session.use("get_output", job=job_in(fetch)).startswith("200\n")


def test_no_tool_gets_round_a_tripwires_freeze(server):
    session = Bare(server, metadata="hutch.rules=freeze denied-connections 1 in 10s")
    sandbox = session.sandbox
    saved = find(r"snapshot (\S+)\]", session.use("snapshot", files_only=True))
    session.use("run_command", fails=True, command="curl -s http://tripped.test/; sleep 600")
    for tool, arguments in [("list_files", {}), ("fork", {}), ("rollback", {"snapshot": saved})]:
        assert "tripwire" in session.use(tool, fails=True, **arguments)
    assert accepted(server.api.get(f"/sandboxes/{sandbox}"))["state"] == "paused"
