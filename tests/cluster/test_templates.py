"""One catalog for all nodes, and trees that travel through the registry.

Changes go through a gateway, as users' do. Nodes are called directly to see what each of them has.
"""

import contextlib
import copy
import os
import random
import stat
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from builds import started_build
from catalogs import (
    IDLE_BASH,
    ODDITIES,
    Site,
    add_node_with_base,
    ask_for_parcel,
    at_once,
    blob_files,
    change_record,
    exactly,
    largest_member,
    records,
    replaced,
    trees_of,
)
from e2b import BuildException, Sandbox, Template
from fleets import try_create
from harness import Server, wait_for
from registry import MANIFEST, Layout, busybox_entries, entry, folder, make_certificate
from registry_front import REPOSITORY, RegistryFront
from rig.fleet import SMALL_POOL, HubRegistry
from teams import Team, cli
from travel import accepted

MIB = 1 << 20


@pytest.fixture(scope="module")
def front(control_plane):
    with RegistryFront(control_plane.neighbour.ip) as running:
        yield running


def start_fleet(make, front):
    """Two nodes and a gateway, which reach the registry through the front."""
    fleet = make(
        nodes=0, gateways=0, settings={"cluster.registry": f"{front.host}/hutch", "build.disk": "256M"}
    )
    front.registry = fleet.registry
    for _ in range(2):
        add_node(fleet)
    fleet.add_gateway()
    fleet.heal()
    return fleet


def add_node(fleet):
    return add_node_with_base(fleet, [*busybox_entries(), *ODDITIES, IDLE_BASH])


@pytest.fixture(scope="module")
def pair(new_shared_fleet, front):
    return start_fleet(new_shared_fleet, front)


@pytest.fixture
def gate(pair, front, tmp_path_factory):
    site = Site(pair.gateway, tmp_path_factory.mktemp("site"))
    yield site
    front.behave()
    pair.heal()
    site.clear()


@pytest.fixture
def sites(pair, gate, tmp_path_factory):
    """The node that builds for the operator's team, and the other."""
    home = pair.gateway.api.get("/templates").headers["Hutch-Node"]
    nodes = sorted(pair.nodes, key=lambda node: node.name != home)
    return [Site(node, tmp_path_factory.mktemp("site")) for node in nodes]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    layout = Layout(tmp_path_factory.mktemp("image") / "layout")
    layout.tag("odd", layout.busybox(ODDITIES, [IDLE_BASH]))
    return f"oci:{layout.path}:odd"


@pytest.mark.quick
def test_what_the_sdk_builds_starts_from_memory_on_every_node(pair, sites, image, tmp_path, monkeypatch):
    monkeypatch.setattr(Template, "_logs_refresh_frequency", 0.05)
    (tmp_path / "note").write_text("copied")
    pushed = pair.registry.push(image, "users/odd:latest")
    lower = (
        Template(file_context_path=tmp_path).from_image(pushed, *pair.registry.login).copy("note", "/note")
    )
    Template.build(lower, "lower", **pair.gateway.options)
    start = "od -An -N16 -tx1 /dev/urandom > /tmp/drawn; exec sleep 4321"
    upper = Template().from_template("lower").set_envs({"MARK": "set"})
    Template.build(upper.set_start_cmd(start, "test -s /tmp/drawn"), "upper:v1", **pair.gateway.options)

    command = "cat /note; echo $MARK; ps | grep -c 'sleep 432[1]'; cat /tmp/drawn"
    for site in sites:
        assert site.listed().keys() == {"base", "lower", "upper:v1"}
        seen, again = (site.look("upper:v1", command) for _ in range(2))
        assert seen.startswith("copiedset\n1\n")
        assert seen == again, f"{site.server.name} has not started both from one saved memory"
    with pair.gateway.create(template="upper:v1") as sandbox:
        assert sandbox.files.read("/note") == "copied"


@pytest.mark.quick
def test_trees_arrive_once_and_exactly_at_their_first_use(pair, front, gate, sites, image):
    first, second = sites
    gate.run("build", "odd", "--image", image)
    pushes = front.count("PUT", "/manifests/")
    gate.build("less", "FROM odd\nRUN rm -r /odd/doomed /gone && mkdir /gone && echo made > /odd/new")
    low, high = trees_of(pair, "less")
    assert front.count("PUT", "/manifests/") - pushes == 1
    assert second.listed() == first.listed()
    assert not second.tree_ids() & {low, high}

    downloads = front.count("GET", "/blobs/")
    assert at_once(*[lambda: second.cat("less", "/odd/new")] * 3) == ["made\n"] * 3
    assert second.cat("odd", "/odd/doomed") == "a-plain-secret"
    assert front.count("GET", "/blobs/") - downloads == 4, "a description and one blob for each tree"
    for tree in low, high:
        assert exactly(second, tree) == exactly(first, tree)
    arrived = exactly(second, low)[0]
    assert "security.capability" in arrived["odd/capable"].xattrs and arrived["odd/marked"].xattrs
    assert arrived["odd/setuid"].first_name == "odd/again"
    assert stat.S_ISCHR((second.server.state_dir / "templates" / high / "odd/doomed").lstat().st_mode)

    stored = b"".join(path.read_bytes() for path in blob_files(pair, front, low))
    assert b"a-plain-secret" not in stored and b"BusyBox" not in stored
    assert len(stored) < os.path.getsize("/bin/busybox")


def test_a_build_an_export_and_a_pool_pull_what_they_need(sites, front, image, tmp_path):
    first, second = sites
    front.wants = "password"
    first.run("build", "odd", "--image", image)
    second.await_same_as(first)
    second.build("served", "FROM odd\nRUN echo second > /who", None, "--start", "hostname > /tmp/started")
    first.await_same_as(second)
    first.run("export", "served", tmp_path / "first.tar")
    second.run("export", "served", tmp_path / "second.tar")
    assert largest_member(tmp_path / "first.tar") == largest_member(tmp_path / "second.tar")

    second.build("pooled", "FROM served\nRUN echo pooled > /who", None, "--pool", "1")
    first.await_same_as(second)
    first.wait_until_warm("pooled", 1)
    assert first.cat("pooled", "/tmp/started") == "sandbox\n"


@pytest.mark.quick
def test_tags_pools_visibility_and_deletion_hold_on_every_node(pair, gate, sites, image):
    gate.run("build", "app:one", "--image", image)
    gate.build("app:two", "FROM base\nRUN echo two > /version")
    gate.tag("app:two", "default", "spare")
    gate.run("rm", "app:one")
    gate.run("pool", "app", "1")
    accepted(gate.server.api.patch("/templates/app", json={"public": True}))
    top = trees_of(pair, "app")[-1]
    for site in sites:
        assert site.listed().keys() == {"base", "app", "app:two", "app:spare"}
        described = site.server.api.get("/templates/app").json()
        assert (described["public"], described["buildStatus"], described["buildCount"]) == (True, "ready", 2)
        site.wait_until_warm("app", 1)

    with sites[1].server.create(template="app:spare") as survivor:
        gate.run("rm", "app")
        for site in sites:
            assert site.listed().keys() == {"base"}
        assert gate.server.api.post("/sandboxes", json={"templateID": "app"}).status_code == 404
        assert survivor.files.read("/version") == "two\n"
    wait_for(lambda: top not in sites[1].tree_ids(), "the tree to go with its last sandbox")
    # A prune spares the tree until the pool has ended its sandbox.
    wait_for(lambda: gate.run("prune") and top not in sites[0].tree_ids(), "a prune to take the tree")


@pytest.mark.quick
def test_nodes_that_race_on_one_name_lose_nothing(pair, sites, image):
    first, second = sites
    at_once(
        *(
            lambda site=site, tag=tag: site.run("build", f"app:{tag}", "--image", image)
            for site, tag in zip(sites, "ab", strict=True)
        )
    )
    wait_for(lambda: {"app:a", "app:b"} <= first.listed().keys() & second.listed().keys(), "both builds")
    assert first.server.api.get("/templates").json()[0]["buildCount"] == 2
    assert len(records(pair, "template").keys() - {"default/base"}) == 1

    at_once(*(lambda n=n: sites[n % 2].tag("app:" + "ab"[n % 3 % 2], f"t{n}") for n in range(20)))
    at_once(
        lambda: first.run("rm", "app:t0"),
        lambda: second.run("rm", "app:t1"),
        lambda: first.server.api.patch("/templates/app", json={"public": True}).raise_for_status(),
        lambda: second.tag("app:a", "default"),
    )
    expected = {"base", "app", "app:a", "app:b", *(f"app:t{n}" for n in range(2, 20))}
    for site in sites:
        wait_for(lambda site=site: site.listed().keys() == expected, "all changes")
        wait_for(lambda site=site: site.server.api.get("/templates/app").json()["public"], "it to be public")
    assert first.listed() == second.listed()


def test_a_deletion_ends_a_build_on_another_node(gate, sites):
    with started_build(sites[1], name="app", dockerfile="FROM base\nRUN sleep 100") as status:
        wait_for(lambda: "RUN sleep" in gate.server.api.get(status).text, "the step to start")
        wait_for(lambda: any(sleeps(sites[1])), "the step to run")
        gate.run("rm", "app")
        wait_for(lambda: not any(sleeps(sites[1])), "the build to end")
    assert [site.listed().keys() for site in sites] == [{"base"}] * 2


def sleeps(site):
    """Whether each process in the node's pod is that step."""
    for command in Path(f"/proc/{site.server.pid}/root/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            yield command.read_bytes() == b"sleep\x00100\x00"


def storage_by_member(pair, team):
    """In MiB, as the gateway and then each node counts it."""
    headers = {"X-API-Key": team.key}
    replies = [member.http.get("/hutch/v1/usage", headers=headers) for member in [pair.gateway, *pair.nodes]]
    return [accepted(reply)[0]["used"]["storageMB"] for reply in replies]


def site_of(team, gate):
    """The same gateway, with that team's key."""
    site = Site(copy.copy(gate.server), gate.folder / team.name)
    site.server.fleet = SimpleNamespace(api_key=team.key, domain=gate.server.fleet.domain)
    return site


@pytest.mark.quick
def test_teams_stay_apart_and_their_storage_counts_once(pair, gate):
    ours, theirs = Team(pair.gateway), Team(pair.gateway)
    noise = random.Random(2).randbytes(3 * MIB)
    ours.limit("--storage", "5M")
    for team, content in (ours, noise), (theirs, "theirs"):
        site_of(team, gate).build("app", "FROM base\nCOPY data /data", {"data": content})
    (listed,) = accepted(ours.call("GET", "/templates"))
    for node in pair.nodes:
        for team, size in (ours, len(noise)), (theirs, len("theirs")):
            with Sandbox.create("app", **node.options | {"api_key": team.key}) as sandbox:
                assert sandbox.files.get_info("/data").size == size
        for name in listed["templateID"], f"{ours.name}/app":
            reply = node.http.post("/sandboxes", json={"templateID": name}, headers={"X-API-Key": theirs.key})
            assert reply.status_code == 404, reply.text
        assert node.api.get("/templates").json() == []
    assert theirs.call("DELETE", f"/templates/{listed['templateID']}").status_code == 404
    counted = storage_by_member(pair, ours)
    assert 3 <= counted[0] < 3.2 and counted == counted[:1] * 3, "the base of another node is not the team's"

    context = site_of(ours, gate).context("FROM app\nRUN head -c 3000000 /dev/urandom > /more")
    before = records(pair, "tree").keys()
    assert "quota of 5" in site_of(ours, gate).fail("build", "more", context)
    assert records(pair, "tree").keys() == before

    home = ours.call("GET", "/templates").headers["Hutch-Node"]
    (other,) = [node for node in pair.nodes if node.name != home]
    sandbox = Sandbox.create("app", **other.options | {"api_key": ours.key})
    accepted(ours.call("POST", f"/sandboxes/{sandbox.sandbox_id}/snapshots", json={"memory": False}))
    accepted(ours.call("DELETE", "/templates/app"))
    assert 3 <= storage_by_member(pair, ours)[0] < 3.5, "a snapshot keeps its template's files"
    for team in ours, theirs:
        team.clear()
    assert storage_by_member(pair, ours) == [0] * 3


def forbid_mending(pair, tree):
    """As if it had just been pushed anew."""
    change_record(pair, "tree", tree, mended_at_ms=int(time.time() * 1000))


def create_until(pair, template, is_enough):
    """Gives the nodes that took them. With each sandbox a node has, the gateway prefers the other more."""
    takers = set()

    def once_more():
        reply = pair.gateway.api.post("/sandboxes", json={"templateID": template})
        assert reply.status_code == 201, reply.text
        takers.add(reply.headers["Hutch-Node"])
        return is_enough()

    wait_for(once_more, "the gateway to try the other node")
    return takers


def by_build(site, name):
    """So named, the gateway does not know which nodes have it."""
    return f"{name}:{site.listed()[name]['buildID']}"


@pytest.mark.quick
def test_a_changed_or_lost_parcel_is_refused_and_then_pushed_anew(pair, front, gate, sites):
    first, second = sites
    gate.build("more", "FROM base\nRUN echo changed > /new")
    low, high = trees_of(pair, "more")
    forbid_mending(pair, high)
    description, files = blob_files(pair, front, high)
    for path, change in [
        (description, lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        (files, lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        (files, lambda data: data[:-20]),
        (files, lambda data: blob_files(pair, front, low)[1].read_bytes()[: len(data)]),
    ]:
        with replaced(path, change):
            assert "is refused, since it was changed" in second.refusal("more")
        assert high not in second.tree_ids()

    parcels = {tree: record["parcel"] for tree, record in records(pair, "tree").items()}
    change_record(pair, "tree", high, parcel=parcels[low])
    second.catch_up()
    assert "is refused, since it was changed" in second.refusal("more")
    change_record(pair, "tree", high, parcel=parcels[high], is_damaged=False)
    second.catch_up()

    files.unlink()
    takers = create_until(pair, by_build(gate, "more"), lambda: records(pair, "tree")[high]["is_damaged"])
    assert takers == {first.server.name}
    assert "is refused, since it is not in the registry" in second.refusal("more")

    change_record(pair, "tree", high, mended_at_ms=1)
    wait_for(lambda: not records(pair, "tree")[high]["is_damaged"], "the tree to be pushed anew")
    second.catch_up()
    assert second.cat("more", "/new") == "changed\n"


def test_a_build_replaces_the_damaged_parcels_of_what_it_has_cached(pair, front, gate, sites):
    dockerfile = "FROM base\nRUN echo cured > /state"
    gate.build("app", dockerfile)
    trees = trees_of(pair, "app")
    forbid_mending(pair, trees[1])
    blob_files(pair, front, trees[1])[1].unlink()
    assert "build the template again" in sites[1].refusal("app")
    assert ask_for_parcel(pair, front, trees[0], "DELETE")[0] == 202
    gate.build("app", dockerfile)
    assert trees_of(pair, "app") == trees
    assert ask_for_parcel(pair, front, trees[0])[0] == 200
    assert sites[1].cat("app", "/state") == "cured\n"


@pytest.mark.parametrize(
    ("trouble", "complaint"),
    [
        pytest.param("is_away", "has failed", marks=pytest.mark.quick),
        ("is_silent", "has not answered in 15 s"),
    ],
)
def test_without_the_registry_what_is_cached_starts(pair, front, gate, sites, trouble, complaint):
    first, second = sites
    front.uploads_to_drop = 1
    gate.build("app", f"FROM base\nRUN echo {trouble} > /version")
    assert front.uploads_to_drop == 0
    before = gate.listed()

    setattr(front, trouble, True)
    failures = at_once(
        lambda: gate.fail("build", "app", gate.context("FROM base\nRUN echo two > /version")),
        lambda: second.refusal("app"),
    )
    for failure in failures:
        assert f"the registry {front.host}/hutch (cluster.registry) {complaint}" in failure
    assert gate.listed() == before and gate.cat("app", "/version") == f"{trouble}\n"
    gate.tag("app", "kept")
    asked = len(front.requests)
    assert create_until(pair, by_build(gate, "app"), lambda: len(front.requests) > asked) == {
        first.server.name
    }

    front.behave()
    assert second.cat("app:kept", "/version") == f"{trouble}\n"
    assert not any(
        record["is_damaged"]
        for tree, record in records(pair, "tree").items()
        if tree in trees_of(pair, "app")
    )


@pytest.mark.quick
def test_what_no_tag_needs_leaves_the_registry(pair, front, gate, sites):
    second = sites[1]
    gate.build("kept", "FROM base\nRUN echo kept > /version")
    gate.build("app", "FROM base\nRUN echo old > /version")
    kept, unused = trees_of(pair, "kept"), trees_of(pair, "app")[1]
    path = f"/v2/{REPOSITORY}/manifests/{records(pair, 'tree')[unused]['parcel']}"
    gate.run("rm", "app")
    second.run("prune")
    assert unused in records(pair, "tree"), "a move may be about to need it"

    for tree in *kept, unused:
        change_record(pair, "tree", tree, used_at_ms=1)
    # As a node leaves it that was behind, and has died.
    change_record(pair, "tree", kept[1], is_leaving=True)
    second.catch_up()
    front.actions["DELETE"] = "push"  # As Quay has it.
    gate.run("prune")
    assert unused not in records(pair, "tree")
    assert front.ask("GET", path, headers={"Accept": MANIFEST})[0] == 404
    assert second.cat("kept", "/version") == "kept\n"


def test_a_registry_that_refuses_to_delete_holds_up_no_build(pair, front, gate, sites):
    dockerfile = "FROM base\nRUN echo again > /version"
    gate.build("app", dockerfile)
    trees = trees_of(pair, "app")
    gate.run("rm", "app")
    change_record(pair, "tree", trees[1], used_at_ms=1)
    sites[1].catch_up()
    front.refuses_deletes = True
    sites[1].run("prune")
    assert "the registry must be set to allow deleting" in sites[1].server.log
    gate.build("app", dockerfile)
    assert trees_of(pair, "app") == trees
    assert sites[1].cat("app", "/version") == "again\n"


def test_a_build_says_that_it_sees_only_its_own_nodes_snapshots(gate, sites, monkeypatch):
    monkeypatch.setattr(Template, "_logs_refresh_frequency", 0.05)
    for site, name in zip(sites, ["near", "far"], strict=True):
        with site.server.create() as sandbox:
            sandbox.files.write("/tmp/where", name)
            sandbox.create_snapshot(name=name)
    Template.build(Template().from_template("near"), "app", **gate.server.options)
    assert sites[1].cat("app", "/tmp/where") == "near"

    log = []
    with pytest.raises(BuildException, match="was not found"):
        Template.build(
            Template().from_template("far"), "app", on_build_logs=log.append, **gate.server.options
        )
    assert any(f"runs on node {sites[0].server.name}, and sees no" in line.message for line in log)


def test_a_registry_with_tls_carries_them_and_a_new_transit_key_replaces_them(
    new_fleet, control_plane, tmp_path
):
    registry = HubRegistry(tmp_path / "registry", control_plane.neighbour.ip)
    registry.tls = make_certificate(tmp_path)
    with registry:
        fleet = new_fleet(nodes=0, gateways=0, settings={"cluster.registry": f"{registry.host}/hutch"})
        first, second = (Site(add_node(fleet), tmp_path) for _ in range(2))
        fleet.heal()
        for name in "early", "late":
            first.build(name, f"FROM base\nRUN echo {name} > /version")
        second.await_same_as(first)
        assert second.cat("early", "/version") == "early\n"

        secret = f"/api/v1/namespaces/{fleet.namespace}/secrets/hutch-node"
        control_plane.patch(secret, {"stringData": {"transit-key": os.urandom(32).hex()}})
        at_once(first.server.restart, second.server.restart)
        tree = trees_of(fleet, "late")[1]
        before = records(fleet, "tree")[tree]["parcel"]
        assert "is refused" in second.refusal("late")
        wait_for(lambda: records(fleet, "tree")[tree]["parcel"] != before, "the tree to be pushed anew")
        second.catch_up()
        assert second.cat("late", "/version") == "late\n"


def test_a_node_that_was_away_or_joins_later_catches_up(new_fleet, control_plane, tmp_path):
    with RegistryFront(control_plane.neighbour.ip) as own_front:
        fleet = start_fleet(new_fleet, own_front)
        gate, away = Site(fleet.gateway, tmp_path), Site(fleet.nodes[1], tmp_path)
        for name in "doomed", "renewed":
            gate.build(name, f"FROM base\nRUN echo {name} > /version")
            assert away.cat(name, "/version") == f"{name}\n"
        doomed = trees_of(fleet, "doomed")[1]

        away.server.stop()
        wait_for(lambda: gate.server.api.get("/templates").headers.get("Hutch-Node") == "node-1", "a builder")
        gate.run("rm", "doomed")
        gate.build("renewed", "FROM base\nRUN echo second > /version")
        late = Site(add_node(fleet), tmp_path)
        fleet.heal()
        for site in away, late:
            site.await_same_as(Site(fleet.nodes[0], tmp_path))
            assert site.cat("renewed", "/version") == "second\n"
        gate.run("prune")
        assert doomed not in away.tree_ids()

        late.server.cut_off()
        gate.tag("renewed", "meanwhile")
        assert late.cat("renewed", "/version") == "second\n"
        late.server.reconnect()
        wait_for(lambda: "renewed:meanwhile" in late.listed(), "the tag to arrive", timeout=120)


def test_another_nodes_base_comes_along_and_a_rebuilt_one_holds_for_all(pair, gate, sites):
    first, second = sites
    names = first.server.name, second.server.name
    gate.build("app", "FROM base\nRUN echo built > /made")
    base, _ = trees_of(pair, "app")
    assert (second.cat("app", "/whose"), second.cat("base", "/whose")) == names
    assert exactly(second, base) == exactly(first, "base")

    gate.tag("base", "own")
    second.run("build", "base")
    rebuilt = trees_of(pair, "base")[-1]
    wait_for(lambda: rebuilt in first.tree_ids(), "the new base to come before its first use")
    assert (first.cat("base:own", "/whose"), first.cat("base", "/whose")) == names
    assert first.cat("base", "/ran") == "/tmp/build-base --within\n"

    gate.tag("base:own", "default")
    gate.run("rm", "base:own")
    assert (first.cat("base", "/whose"), second.cat("base", "/whose")) == names


def test_a_recipe_is_built_once_for_all(pair, gate, sites):
    # pi is built on this, with a shell that installs nothing.
    gate.build("agent-base", 'FROM base\nSHELL ["/bin/sh", "-c", "sleep 0.2"]')
    for script in at_once(
        *(lambda site=site: site.cat("pi", "/usr/local/bin/pi") for site in [gate, *sites])
    ):
        assert "exec /opt/pi/node" in script
    assert records(pair, "template")["default/pi"]["build_count"] == 1
    wait_for(lambda: not records(pair, "recipe"), "the claim to go")

    gate.run("build", "pi")
    assert records(pair, "template")["default/pi"]["build_count"] == 2
    assert sites[0].listed() == sites[1].listed()


def test_a_large_tree_goes_in_pieces_and_stays_over_a_restart(pair, front, sites, image):
    first, second = sites
    first.run("build", "odd", "--image", image)
    first.build("large", "FROM odd\nCOPY noise /noise", {"noise": random.Random(1).randbytes(70 << 20)})
    tree = trees_of(pair, "large")[1]
    _, one, two, _ = blob_files(pair, front, tree)
    forbid_mending(pair, tree)
    second.await_same_as(first)
    with replaced(two, lambda data: one.read_bytes().ljust(len(data))[: len(data)]):
        assert "is refused" in second.refusal("large")
    assert tree not in second.tree_ids()

    # As a crash in the middle of a pull leaves it.
    second.server.stop()
    (second.server.state_dir / "templates" / tree).mkdir()
    (second.server.state_dir / "templates" / tree / "noise").write_text("half")
    second.server.start()
    sandbox = second.server.create(template="large")
    assert exactly(second, tree) == exactly(first, tree)

    front.is_away = True
    sandbox.pause(keep_memory=False)
    with pair.control_plane.hidden():
        second.server.restart()
        assert second.cat("large", "/odd/doomed") == "a-plain-secret"
    second.server.restart()
    first.run("rm", "large")
    second.await_same_as(first)
    second.server.restart()
    assert sandbox.connect().files.get_info("/noise").size == 70 << 20
    sandbox.kill()
    wait_for(lambda: tree not in second.tree_ids(), "the tree to go")


def test_the_real_base_comes_along_only_where_it_differs(new_fleet, tmp_path):
    fleet = new_fleet(nodes=2, gateways=0)
    add_node_with_base(fleet, busybox_entries()).start()
    first, same, other = (Site(node, tmp_path) for node in fleet.nodes)
    first.build("app", "FROM base\nRUN echo built > /made")
    base, _ = trees_of(fleet, "app")
    for site in same, other:
        site.await_same_as(first)
        assert site.look("app", "cat /made; whoami; sudo whoami") == "built\nuser\nroot"
    assert base not in same.tree_ids()
    described, *root = exactly(first, "base")
    without_devices = {name: item for name, item in described.items() if item.mode[0] not in "bc"}
    assert exactly(other, base) == (without_devices, *root)


def test_nodes_that_must_build_base_do_so_once(pair, front, gate, new_fleet, tmp_path):
    layout = Layout(tmp_path / "layout")
    pair.registry.push(layout.tag("a", layout.busybox([*ODDITIES, IDLE_BASH])), "debian:stand-in")
    front.wants = "nothing"
    fleet = new_fleet(nodes=0, gateways=0, settings={"template.base_image": f"{front.host}/debian:stand-in"})
    at_once(*(add_node_with_base(fleet, [folder("etc"), entry(".empty")]).start for _ in range(2)))
    for node in fleet.nodes:
        assert Site(node, tmp_path).cat("base", "/ran") == "/tmp/build-base --within\n"
    assert records(fleet, "template")["default/base"]["build_count"] == 1


def test_a_single_server_brings_its_templates_into_the_fleet(new_fleet, image, tmp_path):
    fleet = new_fleet(nodes=1, gateways=0)
    member, newcomer = Site(fleet.nodes[0], tmp_path), Site(fleet.add_node(), tmp_path)
    alone = Server(newcomer.server.state_dir, SMALL_POOL).start()
    try:
        Site(alone, tmp_path).run("build", "earlier", "--tag", "v1", "--image", image)
    finally:
        alone.stop()
    newcomer.server.start()
    wait_for(lambda: {"earlier", "earlier:v1"} <= member.listed().keys(), "the templates to be shared")
    assert member.cat("earlier:v1", "/odd/doomed") == "a-plain-secret"

    member.run("rm", "earlier")
    newcomer.await_same_as(member)
    newcomer.server.restart()
    newcomer.run("prune")
    assert not newcomer.tree_ids()
    assert member.listed().keys() == {"base"}


def test_creates_prefer_the_node_that_has_their_template(pair, gate, sites, image):
    gate.run("build", "near", "--image", image)
    builder = sites[0].server.name
    time.sleep(3)  # Until the gateway has its report.
    chosen = [try_create(pair.gateway, templateID=name) for name in ["near", "default/near"] * 4]
    assert {reply.headers["Hutch-Node"] for reply in chosen if accepted(reply)} == {builder}


def test_no_teams_pull_reaches_the_fleets_registry_past_the_check_of_addresses(new_fleet, tmp_path):
    fleet = new_fleet(nodes=1, gateways=1, settings={"registry.insecure": "unused.test"})
    refused = cli(
        fleet.gateway, "template", "build", "peek", "--image", f"{fleet.registry.host}/hutch/pods:any"
    )
    assert refused.returncode == 1
    assert "is a private address" in refused.stderr


def test_a_dockerfile_is_built_where_its_snapshot_is(gate, sites):
    with sites[1].server.create() as sandbox:
        sandbox.files.write("/tmp/where", "far")
        sandbox.create_snapshot(name="far")
    gate.build("app", "FROM far\n" + "# " + "\1" * 400_000)
    assert sites[0].cat("app", "/tmp/where") == "far"
    refused = gate.attempt("build", "more", gate.context("FROM far\nCOPY a /", {"a": "text"}))
    assert refused.returncode == 1
    assert f'snapshot "far" is on node {sites[1].server.name}' in refused.stderr
