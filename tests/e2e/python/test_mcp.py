"""MCP: the protocol, its two transports and its sessions."""

import asyncio
import contextlib
import http.client
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import host
import httpx
import pytest
from harness import hutch, next_port, wait_for
from mcp import MCPError
from mcp_clients import STATELESS, Bare, Bridge, connect, find, job_in, request, tool_request, use
from teams import Team, events, succeed
from travel import accepted

HANDSHAKES = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"


def state(server, sandbox):
    return server.api.get(f"/sandboxes/{sandbox}").json().get("state", "gone")


def snapshots(server):
    return {row["snapshotID"] for row in accepted(server.api.get("/snapshots"))}


@pytest.fixture
def session(server):
    made = Bare(server)
    yield made
    made.end()


@pytest.mark.parametrize(
    ("transport", "mode", "options", "version"),
    [
        ("stdio", "auto", {}, STATELESS),
        ("stdio", "legacy", {}, HANDSHAKES[0]),
        ("http", "auto", {}, HANDSHAKES[0]),
        ("http", STATELESS, {"session": "named"}, STATELESS),
    ],
)
async def test_the_sdk_uses_every_tool(server, transport, mode, options, version):
    async with connect(server, transport, mode, template="base", **options) as client:
        assert client.protocol_version == version
        unused = {tool.name for tool in (await client.list_tools()).tools}

        async def call(tool, **arguments):
            unused.discard(tool)
            return await use(client, tool, **arguments)

        assert "no sandbox yet" in await call("status")
        sandbox = find(r"made sandbox (\w+)", await call("write_file", path="a/b.txt", content="one é\n"))
        await call("edit_file", path="a/b.txt", old_text="one", new_text="two")
        assert await call("read_file", path="a/b.txt") == "two é\n"
        assert await call("list_files", path="a") == "-rw-r--r--          7 /home/user/a/b.txt\n"
        assert await call("search_files", pattern="tw+o") == "./a/b.txt:1:two é\n"
        assert "code-interpreter-v1" in await call("run_code", code="1", fails=True)

        serve = "python3 -u -m http.server 8000 >log 2>&1 & until grep -q Serving log; do sleep .02; done"
        await call("run_command", command=serve, cwd="a")
        url = httpx.URL(await call("get_url", port=8000))
        assert url == f"http://8000-{sandbox}.localhost:{server.port}/"
        page = {"url": "/b.txt", "headers": {"Host": url.netloc.decode()}}

        saved = find(r"snapshot (\S+)\]", await call("snapshot"))
        fork = find(r"made fork (\w+)", await call("fork"))
        await call("run_command", command="echo three > a/b.txt; pkill python3")
        assert await call("read_file", path="a/b.txt", sandbox=fork) == "two é\n"
        await call("rollback", snapshot=saved)
        assert server.http.get(**page).text == "two é\n"
        await call("discard", id=fork)
        assert state(server, fork) == "gone"

        job = job_in(await call("run_command", command="echo begun; sleep 600", wait=0))
        while "begun" not in await call("get_output", job=job, offset=0):
            await asyncio.sleep(0.01)
        assert await call("stop_job", job=job) == "begun\n[it was stopped]\n"
        assert not unused
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("allow", {"host": "example.com"})
    if options:  # A named session outlives its client.
        assert state(server, sandbox) == "running"
        assert Bare(server, **options).end().status_code == 200
    assert state(server, sandbox) == "gone"
    assert saved not in snapshots(server)


@pytest.mark.parametrize(
    ("transport", "options"), [("stdio", {}), ("http", {}), ("http", {"session": "cancelling"})]
)
async def test_a_cancelled_call_kills_its_command_and_holds_up_no_other(server, transport, options):
    async with connect(server, transport, template="base", **options) as client:
        slow = asyncio.create_task(use(client, "run_command", command="echo $$ > pid; exec sleep 600"))
        await use(client, "run_command", command="until [ -s pid ]; do sleep .01; done")
        slow.cancel()
        await use(client, "run_command", command="while kill -0 $(cat pid); do sleep .01; done", timeout=20)
    if options:
        Bare(server, **options).end()


MALFORMED = [
    (b"{", None, -32700),
    (b'{"jsonrpc":"2.0","id":1,"method":"\xff"}', None, -32700),
    (b"[" * 100 + b"]" * 100, None, -32700),
    (b"7", None, -32600),
    (b"[]", None, -32600),
    (b'{"id":2,"method":"ping"}', 2, -32600),
    (b'{"jsonrpc":"2.0","id":"x","method":7}', "x", -32600),
    (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', None, -32600),
    (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', None, -32600),
    (b'{"jsonrpc":"2.0","id":3,"method":"ping","params":7}', 3, -32600),
    (b'{"jsonrpc":"2.0","id":4,"method":"resources/list"}', 4, -32601),
    (b'{"jsonrpc":"2.0","id":5,"method":"initialize"}', 5, -32602),
    (b'{"jsonrpc":"2.0","id":6,"method":"tools/call","params":[]}', 6, -32602),
    (b'{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"status","arguments":1}}', 7, -32602),
    (json.dumps(tool_request("run_command", 8, command="a\0b")).encode(), 8, -32602),
    (json.dumps(tool_request("write_file", 9, path="a", content="x" * (8 << 20))).encode(), None, -32600),
]


def test_malformed_messages_get_the_protocols_errors_on_both_transports(server, session):
    with Bridge(server) as bridge:
        for text, id, code in MALFORMED:
            for response in (session.post(text).json(), bridge.ask(text + b"\n")):
                assert (response["jsonrpc"], response["id"], response["error"]["code"]) == ("2.0", id, code)
        silent = [
            {"jsonrpc": "2.0", "method": "notifications/new"},
            {"jsonrpc": "2.0", "id": 1, "result": {}},
        ]
        for message in silent:
            assert session.post(message).status_code == 202
            bridge.send(message)
        bridge.send(b"\r\n\xef\xbb\xbf" + json.dumps(request("ping", id="é")).encode()[:9])
        assert bridge.ask(json.dumps(request("ping", id="é")).encode()[9:] + b"\r\n")["id"] == "é"

        batch = [request("ping"), silent[0], 7, request("initialize", id=2)]
        for responses in (session.post(batch).json(), bridge.ask(batch)):
            assert [(row["id"], "result" in row) for row in responses] == [
                (1, True),
                (None, False),
                (2, False),
            ]
        bridge.ask(request("initialize", {"protocolVersion": "2025-06-18"}))
        assert "batches ended" in bridge.ask(batch)["error"]["message"]


def test_revisions_are_negotiated_and_stateless_requests_checked(server, session):
    for asked, given in [*zip(HANDSHAKES, HANDSHAKES, strict=True), ("1999-01-01", HANDSHAKES[0])]:
        reply = session.post(request("initialize", {"protocolVersion": asked}))
        assert reply.json()["result"]["protocolVersion"] == given

    def ask(method, version=STATELESS, query="?session=x", meta=None, **headers):
        meta = meta or {VERSION_KEY: version, "io.modelcontextprotocol/clientCapabilities": {}}
        headers = {"MCP-Protocol-Version": version, "Mcp-Method": method, "Mcp-Name": "status"} | headers
        reply = server.api.post(
            f"/mcp{query}", json=request(method, {"_meta": meta, "name": "status"}), headers=headers
        )
        return reply.status_code, reply.json().get("result") or reply.json()["error"]

    assert ask("server/discover")[1]["supportedVersions"] == [STATELESS, *HANDSHAKES]
    assert ask("tools/call", **{"Mcp-Name": "=?base64?c3RhdHVz?="})[1]["resultType"] == "complete"
    for (status, error), expected in [
        (ask("tools/call", **{"Mcp-Name": "fork"}), (400, -32020)),
        (ask("tools/list", **{"Mcp-Method": "ping"}), (400, -32020)),
        (ask("tools/list", meta={VERSION_KEY: STATELESS}), (400, -32602)),
        (ask("tools/list", "2099-01-01"), (400, -32022)),
        (ask("ping"), (404, -32601)),
    ]:
        assert (status, error["code"]) == expected
    _, unnamed = ask("tools/call", query="")
    assert "?session=NAME" in unnamed["message"]
    assert unnamed["data"] == {"supported": HANDSHAKES, "requested": STATELESS}
    assert session.post(request("ping"), {"MCP-Protocol-Version": "1999-01-01"}).status_code == 400


def test_keys_origins_and_options_are_checked(server, session):
    ping = request("ping")
    assert server.http.post("/mcp", json=ping).status_code == 401
    assert server.http.post("/mcp", json=ping, headers={"Authorization": "Bearer e2b_0"}).status_code == 401
    bearer = {"Authorization": f"Bearer {server.env['E2B_API_KEY']}"}
    assert server.http.get("/v2/sandboxes", headers=bearer).status_code == 401
    assert server.api.get("/mcp").status_code == 405
    assert server.api.post("/mcp", json=tool_request("status")).status_code == 400
    assert session.post(ping, {"Origin": server.env["E2B_API_URL"]}).status_code == 200
    for origin in ["null", "http://rebound.test", f"http://8000-{session.sandbox}.localhost:{server.port}"]:
        assert session.post(ping, {"Origin": origin}).status_code == 403
    assert session.post(ping, {"Origin": "http://rebound.test", "Host": "rebound.test"}).status_code == 403

    for flags, environment, cure in [
        ([], {"E2B_API_KEY": "e2b_0"}, "set E2B_API_KEY"),
        ([], {"E2B_API_URL": f"http://127.0.0.1:{next_port()}"}, "start the server"),
        (["--idle", "soon"], {}, "such as 5m"),
        (["--sandbox", "x", "--allow", "public"], {}, "leave one out"),
        (["--metadata", "x"], {}, "KEY=VALUE"),
        (["--workdir", "here"], {}, "absolute"),
    ]:
        refused = hutch("mcp", *flags, env=server.env | environment, input="")
        assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
        assert cure in refused.stderr
    assert "it has template" in server.api.post("/mcp?alow=x", json=ping).json()["error"]["message"]


def test_a_session_belongs_to_its_key_and_policy_and_reaches_only_its_own(server, session, sandbox):
    other = Bare(server)
    own = session.sandbox
    saved = find(r"snapshot (\S+)\]", session.use("snapshot", files_only=True))
    job = job_in(session.use("run_command", command="sleep 600", wait=0))
    for foreign in (own, sandbox.sandbox_id):
        assert "has no sandbox" in other.use("read_file", fails=True, path="/etc/passwd", sandbox=foreign)
        other.use("discard", fails=True, id=foreign)
    assert "has no snapshot" in other.use("rollback", fails=True, snapshot=saved)
    other.use("discard", fails=True, id=saved)
    other.use("stop_job", fails=True, job=job)
    session.use("discard", fails=True, id=own)

    colleague = {"X-API-Key": succeed(server, "key", "create")}
    status = tool_request("status")
    assert session.post(status, colleague).status_code == 404
    assert session.post(status, params={"template": "base", "allow": "public"}).status_code == 404
    assert other.sandbox != own
    assert other.end().status_code == 200
    assert (other.post(status).status_code, other.end().status_code) == (404, 404)
    assert f"job {job}: run_command, running" in session.use("status")

    named = [Bare(server, session="a"), Bare(server, session="a"), Bare(server, session="a", allow="b.test")]
    named.append(Bare(server, colleague["X-API-Key"], session="a"))
    first, same, *others = [each.sandbox for each in named]
    assert first == same
    assert len({first, *others}) == 3
    assert [each.end().status_code for each in named] == [200, 404, 200, 200]


def test_an_attached_sandbox_is_used_as_configured_and_left_there(server, sandbox):
    sandbox.pause()
    session = Bare(server, sandbox=sandbox.sandbox_id, user="root", workdir="/srv")
    assert "hutch resume" in session.use("list_files", fails=True)
    sandbox.connect()
    session.use("write_file", path="made", content="x")
    assert session.run("stat -c %U made; pwd") == "root\n/srv\n"
    fork = find(r"made fork (\w+)", session.use("fork", files_only=True))
    session.end()
    assert (state(server, fork), sandbox.files.read("/srv/made")) == ("gone", "x")
    stranger = Bare(server, Team(server).key, sandbox=sandbox.sandbox_id)
    assert "was not found" in stranger.use("list_files", fails=True)
    sandbox.kill()
    for _ in range(2):
        assert "was not found" in session.use("list_files", fails=True)


def test_an_attached_sandbox_that_would_pause_again_is_resumed(server):
    with server.create(lifecycle={"on_timeout": "pause"}) as sandbox:
        sandbox.pause()
        assert Bare(server, sandbox=sandbox.sandbox_id).sandbox == sandbox.sandbox_id


@pytest.mark.only("container")
@pytest.mark.one_host("it mounts a folder")
def test_a_rollback_names_the_folder_that_it_cannot_take_back(server, tmp_path):
    started = succeed(server, "run", "--workspace", tmp_path, "--write", "--keep", "--json", "--", "true")
    id = find(r'"id":"(\w+)"', started)
    session = Bare(server, sandbox=id, workdir="/workspace")
    saved = find(r"snapshot (\S+)\]", session.use("snapshot", files_only=True))
    session.use("write_file", path="made", content="x")
    assert "/workspace is the user's own folder" in session.use("rollback", snapshot=saved)
    assert (tmp_path / "made").exists()
    session.end()
    succeed(server, "kill", id)


def test_calls_pass_the_quotas_and_the_audit_trail_of_their_key(server):
    team = Team(server)
    team.limit("--sandboxes", "1")
    session = Bare(server, team.key)
    with ThreadPoolExecutor(8) as pool:
        (sandbox,) = set(pool.map(lambda _: session.sandbox, range(8)))
    session.use("write_file", path="a", content="")
    assert "quota" in session.use("fork", fails=True, files_only=True)
    assert "quota" in Bare(server, team.key).use("list_files", fails=True)
    (key,) = [row for row in json.loads(succeed(server, "key", "ls", "--json")) if row["team"] == team.name]
    trail = events(server, sandbox, "--team", team.name)
    assert {"sandbox.create", "process.start", "process.end", "file.write"} <= {row["type"] for row in trail}
    assert {row["key"] for row in trail} == {key["id"]}

    team.call("DELETE", f"/sandboxes/{sandbox}")
    assert "the next call makes a new sandbox" in session.use("list_files", fails=True)
    assert session.sandbox != sandbox
    spare = team.new_key()
    succeed(server, "key", "revoke", key["id"])
    assert session.post(tool_request("status")).status_code == 401
    team.key = spare
    team.clear()


@pytest.mark.one_host("each node has this limit for itself")
def test_sessions_and_jobs_are_bounded(server):
    key = Team(server).key
    working, idle = Bare(server, key), Bare(server, key)
    for _ in range(16):
        working.use("run_command", command="sleep 600", wait=0)
    assert "stop_job" in working.use("list_files", fails=True)
    hello = json.dumps(request("initialize", {"protocolVersion": HANDSHAKES[0]}))
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as quick:
        for _ in range(1022):
            quick.request("POST", "/mcp", hello, {"X-API-Key": key})
            quick.getresponse().read()
    last = Bare(server, key)
    assert [each.post(request("ping")).status_code for each in (working, idle, last)] == [200, 404, 200]
    assert working.end().status_code == 200


def test_an_idle_sandbox_pauses_and_an_abandoned_session_leaves_nothing(server):
    busy, abandoned = Bare(server, idle="1s"), Bare(server, idle="2s", keep="2s")
    lost, saved = abandoned.sandbox, find(r"snapshot (\S+)\]", abandoned.use("snapshot", files_only=True))
    idle = Bare(server, idle="1s")
    idle.run("echo kept > file")
    sleeper = idle.sandbox
    assert busy.run("sleep 2.5; echo awake") == "awake\n"
    wait_for(lambda: state(server, sleeper) == "paused", "the pause")
    assert idle.run("cat file") == "kept\n"
    wait_for(lambda: saved not in snapshots(server), "the snapshot to go")
    assert (state(server, lost), abandoned.post(request("ping")).status_code) == ("gone", 404)
    busy.end()
    idle.end()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_pauses_the_sandbox_and_says_how_to_go_on(server, number):
    with Bridge(server) as bridge:
        sandbox = find(r"made sandbox (\w+)", bridge.run("echo work > file"))
        bridge.send(tool_request("run_command", 2, command="sleep 600"))
        bridge.process.send_signal(number)
        assert bridge.process.wait(30) == 128 + number
        name = find(rf"paused {sandbox}: add --session (\w+)", bridge.process.stderr.read().decode())
    assert state(server, sandbox) == "paused"
    piped = json.dumps(tool_request("read_file", path="file"))
    again = hutch("mcp", "--session", name, "--template", "base", env=server.env, input=piped)
    assert json.loads(again.stdout)["result"]["content"][0]["text"] == "work\n"
    assert (again.returncode, state(server, sandbox)) == (0, "paused")
    Bare(server, session=name).end()


def test_sessions_outlive_a_crash_of_the_server(start_server):
    server = start_server()
    session = Bare(server)
    session.run("echo before > file")
    saved = find(r"snapshot (\S+)\]", session.use("snapshot", files_only=True))
    fork = find(r"made fork (\w+)", session.use("fork", files_only=True))
    job = job_in(session.use("run_command", command="sleep 600", wait=0))
    with Bridge(server) as bridge:
        bridge.run("echo bridged > file")
        crew = host.crew(server)
        server.stop(signal.SIGKILL)
        host.wait_until_ended(crew)  # They hold the state folder's lock.
        wait_for(lambda: not server.is_healthy(), "the server to go")
        assert bridge.ask(request("ping", id=5))["error"]["code"] == -32603
        server.start()
        assert bridge.run("cat file").startswith("bridged\n")
    assert "restart" in session.use("get_output", fails=True, job=job)
    session.run("rm file", sandbox=fork)
    session.use("rollback", snapshot=saved, sandbox=fork)
    assert session.run("cat file", sandbox=fork) == "before\n"
