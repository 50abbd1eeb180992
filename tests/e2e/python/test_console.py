"""The web console, in a real browser."""

import contextlib
import json
import re

import pytest
from browser import Console, chromium
from e2b_code_interpreter import Sandbox as Interpreter
from harness import wait_for
from outside.names import fresh
from playwright.sync_api import expect
from teams import SMALL, Team, events, succeed
from travel import accepted, delete_all

from guest import detach, output, wait_for_port

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_console(browser):
    """Gives a browser with nothing stored, for a server."""
    made = []
    with contextlib.ExitStack() as stack:

        def make(server):
            context = stack.enter_context(browser.new_context(viewport={"width": 1200, "height": 760}))
            made.append(Console(context, server))
            return made[-1]

        yield make
    assert [fault for each in made for fault in each.faults] == []


@pytest.fixture
def console(server, open_console):
    yield open_console(server).sign_in()
    delete_all(server)


def test_a_link_signs_in_once_and_a_session_is_bound_to_the_console(server, open_console):
    first, second = open_console(server), open_console(server)
    link = succeed(server, "console")
    first.page.goto(link)
    first.shows("No sandboxes yet")
    first.shows("Sandbox.create()")
    first.look("empty")
    assert (first.page.url, first.page.context.cookies()) == (f"{server.url}/", [])
    second.page.goto(link)
    second.shows("that link has been used")
    second.look("sign-in")

    session = {"X-API-Key": first.page.evaluate("localStorage.getItem('hutch.session')")}
    assert server.http.get("/v2/sandboxes", headers=session).status_code == 200
    for foreign in [
        {"Origin": f"http://80-abc.localhost:{server.port}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example.test"},
    ]:
        assert server.http.get("/v2/sandboxes", headers=session | foreign).status_code == 403
    assert server.http.get("/", headers={"Host": "rebound.example.test"}).status_code == 403
    policy = server.http.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert events(server, "--type", "key.sign_in")[-1]["actor"] == "console"

    first.press("Sign out")
    first.shows("open the link that it prints")
    assert server.http.get("/v2/sandboxes", headers=session).status_code == 401


def test_a_session_has_its_keys_scopes_and_ends_with_it(server, open_console, console):
    team = Team(server)
    theirs = team.create()
    assert team.call("POST", "/hutch/v1/console/links", json={"team": "default"}).status_code == 403
    member = open_console(server)
    member.page.goto(server.url)
    member.page.get_by_label("API key").fill(team.key)
    member.page.keyboard.press("Enter")
    member.shows(theirs)
    assert team.key not in member.page.evaluate("JSON.stringify(localStorage)")
    member.go("keys")
    member.shows("This takes a key with the scope admin")

    console.shows("No sandboxes yet")
    console.page.reload()
    console.page.get_by_label("Team").select_option(team.name)
    console.shows(theirs)
    team.limit("--memory", "256M")
    console.go("usage")
    console.shows("64 MiB of 256 MiB")
    console.look("usage")
    team.clear()

    console.go("keys")
    console.press("Revoke")
    member.shows("open the link that it prints")
    console.page.get_by_label("Name").fill(MARKUP)
    console.press("Create key")
    console.shows(MARKUP)
    assert team.call("GET", "/v2/sandboxes", key=console.page.locator("form pre").inner_text()).is_success
    console.look("keys")


def test_the_overview_searches_filters_and_pages(server, console):
    ids = [server.create(metadata=SMALL | {"job": f"job-{number:02}"}).sandbox_id for number in range(27)]
    accepted(server.api.post(f"/sandboxes/{ids[-2]}/pause"))
    rows = console.page.locator("tbody tr")
    expect(rows.first).to_contain_text(
        re.compile(rf"{ids[-1]}.*running.*base.*container.*\d% of 1.*iB of 64 MiB")
    )
    expect(console.page.get_by_role("img", name=re.compile("Time to create: median"))).to_be_visible()
    console.shows(f"27 of {server.api.get('/hutch/v1/server').json()['max_sandboxes']}")
    console.look("overview")
    console.press("Older")
    expect(rows).to_have_count(2)
    console.page.get_by_label("Search").fill("JOB-1")
    expect(rows).to_have_count(10)
    console.page.get_by_label("Search").fill("")
    console.page.get_by_label("State").select_option("paused")
    expect(rows).to_have_text([re.compile(ids[-2])])
    rows.get_by_role("link").press("Enter")
    console.press("Resume")
    console.press("Pause")
    wait_for(lambda: server.api.get(f"/sandboxes/{ids[-2]}").json()["state"] == "paused", "the pause")


def test_the_timeline_follows_the_sdk_as_text_and_outlives_the_sandbox(server, console, sandbox):
    for number in range(45):
        sandbox.files.make_dir(f"/tmp/early-{number:02}")
    console.go("sandboxes", sandbox.sandbox_id)
    console.shows("early-44")
    expect(console.page.locator("body")).not_to_contain_text("early-00")
    console.press("Earlier")
    console.shows("base in the container tier")
    console.page.evaluate("scrollTo(0, 0)")

    running = sandbox.commands.run("echo st$((6*7))rt; read x; echo e$((7*8))d", background=True, stdin=True)
    console.shows("st42rt")
    sandbox.commands.send_stdin(running.pid, "\n")
    console.shows("e56d")
    sandbox.files.write(f"/tmp/{MARKUP}", "x")
    with pytest.raises(Exception, match="code 3"):
        sandbox.commands.run(r"printf '\033[31m<b>%s</b>\342\200\256' bold; exit 3")
    console.shows(r"<b>bold</b>\u{202e}")
    console.shows(f"/tmp/{MARKUP}")
    console.shows("exit 3")

    # More than a browser has connections for.
    for number in range(7):
        sandbox.commands.run(f"echo live$((10+{number})); sleep 600", background=True)
        console.shows(f"live1{number}")

    console.press("Kill")
    console.shows("gone")
    console.page.reload()
    console.shows("it was killed")
    console.shows("e56d")
    console.look("gone")


def test_typing_in_the_terminal(console, sandbox):
    console.go("sandboxes", sandbox.sandbox_id, "terminal")
    screen = console.page.frame_locator("iframe").locator(".xterm-accessibility-tree")
    expect(screen).to_contain_text("$")
    console.page.keyboard.type("echo ")
    screen.locator("//ancestor::body//textarea").dispatch_event("keypress", {"charCode": ord("é")})
    console.page.keyboard.type("$((6*7)) $(stty size) | tee /tmp/typed\n")
    expect(screen).to_contain_text("é42")
    word, _, columns = wait_for(lambda: sandbox.files.read("/tmp/typed"), "the file").split()
    assert (word, int(columns) > 100) == ("é42", True)
    console.look("terminal")
    console.page.keyboard.press("Control+]")
    expect(console.page.get_by_role("link", name="Terminal")).to_be_focused()
    console.page.keyboard.press("Tab")
    console.page.keyboard.press("Enter")
    console.shows("as root")
    wait_for(lambda: not sandbox.commands.list(), "the shell to end")


def test_files_go_up_and_down_and_the_diff_shows_them(console, sandbox, tmp_path):
    content = bytes(range(256)) * 40
    (tmp_path / "a #1&.bin").write_bytes(content)
    sandbox.files.write(f"project/{MARKUP}", MARKUP)
    output(sandbox, "sudo sed -i 's/^daemon:/demon:/' /etc/passwd")
    console.go("sandboxes", sandbox.sandbox_id, "files")
    console.press("project/")
    console.press(MARKUP)
    expect(console.page.locator("pre")).to_have_text(MARKUP)
    console.page.locator("input[type=file]").set_input_files(tmp_path / "a #1&.bin")
    with console.page.expect_download() as download:
        console.page.get_by_role("row", name="a #1&.bin").get_by_role("button", name="Download").click()
    assert (
        download.value.path().read_bytes()
        == sandbox.files.read("project/a #1&.bin", format="bytes")
        == content
    )
    console.look("files")

    console.go("sandboxes", sandbox.sandbox_id, "diff")
    console.shows(f"/home/user/project/{MARKUP}")
    console.page.get_by_text("/etc/passwd", exact=True).click()
    expect(console.page.locator("del, ins")).to_have_text([re.compile("^-daemon:"), re.compile(r"^\+demon:")])
    console.look("diff")


def test_a_preview_has_its_own_origin_and_no_way_to_the_api(server, console, sandbox):
    script = f"""
        const found = [location.origin === "{server.url}", document.cookie || "none"];
        try {{ found.push(parent.localStorage.length) }} catch (error) {{ found.push(error.name) }}
        fetch("{server.url}/v2/sandboxes").then((reply) => reply.status, () => 401)
            .then((status) => document.body.append([...found, status].join(" ")));"""
    sandbox.files.write("site/index.html", f"<h1>Served inside</h1><script>{script}</script>")
    detach(sandbox, "exec python3 -m http.server 8000 --directory site")
    wait_for_port(sandbox, 8000)
    console.go("sandboxes", sandbox.sandbox_id, "ports")
    expect(console.page.locator("form span button")).to_have_text(["8000"])
    console.press("8000")
    expect(console.page.frame_locator("iframe").locator("body")).to_contain_text(
        "false none SecurityError 401"
    )
    console.look("ports")


def test_snapshots_forks_and_a_rollback(server, console, sandbox):
    sandbox.files.write("state", "before")
    console.go("sandboxes", sandbox.sandbox_id, "snapshots")
    console.page.get_by_label("Snapshot name").fill("good")
    console.press("Snapshot")
    console.shows("good:default")
    sandbox.files.write("state", "after")
    console.press("Fork")
    console.press("Fork from here")
    expect(console.page.locator(".tree > li > ul > li")).to_have_count(2)
    expect(console.page.locator(".tree > li > ul > li > ul > li")).to_have_count(1)
    console.press("Roll back")
    console.shows("Rolled back.")
    assert sandbox.files.read("state") == "before"

    (fork,) = accepted(server.api.get(f"/v2/sandboxes?search=from:{sandbox.sandbox_id}"))
    accepted(server.api.post(f"/sandboxes/{fork['sandboxID']}/snapshots", json={"memory": False}))
    console.page.reload()
    with console.page.expect_response(f"**/{fork['sandboxID']}/rollback"):
        console.page.locator(f"li[data-key='{fork['sandboxID']}']").get_by_text("Roll back").click()
    assert sandbox.files.read("state") == "before"
    console.look("snapshots")


def test_the_inbox_decides_releases_and_allows(server, console, overseer, world, dial):
    name, denied = fresh(), fresh()
    overseer.rule(f"ask POST {name}/echo*", "ask command rm *", "freeze denied-names 3 in 1h")
    client, wild = dial(name), dial()
    console.go("inbox")
    assert client.status(denied) == 403
    with contextlib.suppress(Exception):
        for _ in range(3):
            wild.ask(fresh())
    body = json.dumps({"amount": 500, "note": MARKUP})
    request, _ = overseer.hold(lambda: client.tls(name).request("POST", "/echo?now", body=body.encode()))
    command, _ = overseer.hold(client.sandbox.commands.run, "rm -r build")
    for text in (body, "POST /echo?now", "rm -r build", "is frozen: 3 lookups", f"Allow {denied}"):
        console.shows(text)
    console.look("inbox")
    assert world.requests == []

    approve = console.page.get_by_role("button", name="Approve", exact=True).first
    approve.evaluate("""(button) => {
        button.closest("section").style.paddingTop = "50px";
        button.dispatchEvent(new MouseEvent("click", { detail: 1 }));
    }""")
    console.shows("only just moved")
    assert len(overseer.waiting()) == 2
    console.enter("Approve")
    assert request.result().text == body
    deny = console.page.locator("article", has_text="rm -r build").get_by_role(
        "button", name="Deny", exact=True
    )
    # Clicks until it has held still, or is gone.
    click = "(all) => all[0]?.dispatchEvent(new MouseEvent('click', { detail: 1 }))"
    wait_for(lambda: deny.evaluate_all(click) is None, "the denial")
    assert "it was denied" in str(command.exception())
    console.enter(f"Allow {denied}")
    expect(console.page.get_by_role("row", name=denied)).to_have_count(0)
    assert client.status(denied) == 200
    console.enter("Release")
    wait_for(lambda: "tripwire" not in server.api.get(f"/sandboxes/{wild.id}").json(), "the release")
    console.go("sandboxes", client.id)
    console.shows("approved")
    console.look("decisions")


def test_a_build_log_is_live_and_secrets_show_no_value(builder, busybox, open_console):
    server = builder.server
    console = open_console(server).sign_in()
    order = {"name": "watched", "dockerfile": f"FROM {busybox}\nRUN echo step-$((6*7)) && sleep 600"}
    build = accepted(server.api.post("/hutch/v1/builds", json=order))
    try:
        console.go("templates")
        console.shows("building")
        console.look("templates")
        console.page.get_by_role("link", name="watched").click()
        expect(console.page.get_by_role("log")).to_contain_text("step-42")
    finally:
        accepted(server.api.delete(f"/hutch/v1/builds/{build['buildID']}"))
    console.shows("cancelled")
    console.look("build")
    accepted(server.api.delete("/templates/watched"))

    accepted(server.api.post("/secrets", json={"name": "SHOWN", "value": "sk-hidden", "hosts": ["a.test"]}))
    console.go("secrets")
    console.shows("a.test")
    assert "sk-hidden" not in console.page.content()
    console.look("secrets")
    accepted(server.api.delete("/secrets/SHOWN"))


def test_a_lost_connection_is_shown_and_recovers(start_other, open_console):
    server = start_other(ephemeral=False)
    sandbox = server.create()
    console = open_console(server).sign_in()
    console.go("sandboxes", sandbox.sandbox_id, "terminal")
    screen = console.page.frame_locator("iframe").locator(".xterm-accessibility-tree")
    expect(screen).to_contain_text("$")
    console.page.keyboard.type("kept=21; echo set$kept\n")
    expect(screen).to_contain_text("set21")
    server.stop()
    console.shows("The connection to the server is lost")
    console.shows("Joining the shell again")
    console.look("lost")
    console.page.keyboard.type("echo got$((kept*2))\n")
    server.start()
    expect(console.page.locator(".banner")).to_be_hidden()
    expect(screen).to_contain_text("got42")


def test_a_cells_plot_is_shown_and_its_html_is_kept_apart(recipe_server, open_console):
    with Interpreter.create(metadata={"task": "sales"}, **recipe_server.options) as sandbox:
        console = open_console(recipe_server).sign_in()
        console.go("sandboxes", sandbox.sandbox_id)
        away = "<meta http-equiv=refresh content='0; url=/console/page.css'>"
        html = f"<h3>Table</h3><script>alert(2)</script>{MARKUP}{away}"
        sandbox.run_code(f"from IPython.display import HTML\nHTML({html!r})")
        expect(console.page.frame_locator("iframe").get_by_role("heading")).to_have_text("Table")
        assert console.page.frames[1].evaluate("origin") == "null"
        sandbox.run_code("import matplotlib.pyplot as plt\nplt.plot([1, 4, 9, 7])\nplt.show()")
        expect(console.page.locator("img.result")).not_to_have_js_property("naturalWidth", 0)
        assert console.page.frames[1].url.endswith("/console/frame")
        console.look("cells")
