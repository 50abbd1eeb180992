"""How hutch-images gets images from registries and archives, and keeps its store."""

import base64
import hashlib
import hmac
import json
import os
import random
import struct
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import GIB, HUTCH, KIB, MIB, next_port
from registry import (
    ARCHITECTURE,
    MANIFEST,
    REF_NAME,
    Front,
    Layout,
    Mock,
    Proxy,
    Registry,
    TokenFront,
    basic,
    compress,
    digest_of,
    entry,
    hard_link,
    make_certificate,
    run,
    skopeo_copy,
    symlink,
    tar,
)

PROGRAM = Path(HUTCH).parent / "src/hutch-images"
CONFIG = {"Env": ["A=é"], "User": "7", "Labels": {"b": "c"}}
USERNAME, PASSWORD = "ann", "pass:wörd"
LOGIN = {"username": USERNAME, "password": PASSWORD}
HUB, ECR = "registry-1.docker.io", "api.ecr.eu-west-1.amazonaws.com"
LAYERS = [[entry(f"file{i}", random.Random(i).randbytes(64 * KIB))] for i in range(4)]


class Program:
    def __init__(self, store):
        self.store = store
        self.messages = []

    def attempt(self, command, stdin=b"", **order):
        order = {"store": str(self.store), "insecure": "127.0.0.1", "max_size": GIB, **order}
        environment = {"HUTCH_ORDER": json.dumps(order, default=str), "no_proxy": "*"}
        environment |= dict.fromkeys(["http_proxy", "https_proxy"], "http://127.0.0.1:1")
        done = subprocess.run([PROGRAM, command], env=environment, input=stdin, capture_output=True)
        self.messages = messages = list(map(json.loads, done.stderr.splitlines()))
        assert done.returncode == ("error" in messages[-1]), done
        return messages[-1]

    def __call__(self, command, **order):
        last = self.attempt(command, **order)
        assert "result" in last, last
        return last["result"]

    def error(self, command, **order):
        return self.attempt(command, **order)["error"]

    def pull(self, image, **order):
        found = self("resolve", image=image, **order)
        self("fetch", image=image, layers=found["layers"], **order)
        self.check_holds(found)
        return found

    def check_holds(self, found):
        for layer in found["layers"]:
            data = self.path(layer).read_bytes()
            assert (digest_of(data), len(data)) == (layer["digest"], layer["size"])

    def path(self, layer):
        return self.store / layer["digest"].replace(":", "-")

    def told(self, kind):
        return [message[kind] for message in self.messages if kind in message]

    def files(self):
        return sorted(os.listdir(self.store))


@pytest.fixture
def images(tmp_path):
    (tmp_path / "store").mkdir()
    return Program(tmp_path / "store")


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"), HUB, ECR)


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    layout = Layout(tmp_path_factory.mktemp("layout"))
    foreign = layout.image([LAYERS[0]], architecture="s390x")
    windows = layout.image([LAYERS[0]], system="windows")
    attestation = layout.image([], architecture="unknown", system="unknown")
    newer = layout.image([LAYERS[1]])
    newer["platform"] = {**newer["platform"], "variant": "v9"}
    layout.tag("app", layout.image([*LAYERS, LAYERS[0]], CONFIG))
    layout.tag("foreign", foreign)
    layout.tag("others", layout.index([foreign, attestation, windows]))
    own = layout.image([LAYERS[2]], {"User": "own"}, compression="zstd")
    layout.tag("multi", layout.index([attestation, foreign, windows, newer, own]))
    return layout


@pytest.fixture(scope="module")
def registry(layout, tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry")) as registry:
        for tag in layout.tags:
            registry.push(f"oci:{layout.path}:{tag}", f"library/app:{tag}")
        yield registry


@pytest.fixture(scope="module")
def app(layout):
    """What is to be found of the image `app`, but for its reference."""
    layers = layout.read(layout.tags["app"])["layers"]
    return {
        "digest": layout.tags["app"]["digest"],
        "config": CONFIG,
        "layers": [
            {"digest": layer["digest"], "size": layer["size"], "diff_id": digest_of(tar(entries))}
            for layer, entries in zip(layers, [*LAYERS, LAYERS[0]], strict=True)
        ],
    }


@pytest.fixture
def front(registry):
    with Front(registry) as front:
        yield front


def at(server, tag="app"):
    return f"{server.host}/library/app:{tag}"


def test_a_pull_gives_the_image_and_stores_each_layer_once(images, front, app):
    assert images.pull(at(front)) == {"reference": at(front), **app}
    assert len(images.files()) == len(front.seen("/blobs/")) - 1 == 4
    last = {progress["item"]: (progress["done"], progress["total"]) for progress in images.told("progress")}
    assert last == {layer["digest"][7:19]: (layer["size"],) * 2 for layer in app["layers"]}


def test_stored_layers_are_touched_and_damaged_ones_fetched_again(images, registry, app):
    images.pull(at(registry))
    whole, damaged = app["layers"][:2]
    os.utime(images.path(whole), (1, 1))
    images.path(damaged).write_bytes(bytes(damaged["size"]))
    assert images("fetch", image=at(registry), layers=app["layers"]) == {"downloaded": damaged["size"]}
    assert images.path(whole).stat().st_mtime > 1
    images.check_holds(app)


def test_processes_share_a_store(images, registry):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: images.pull(at(registry)), range(3)))
    assert len(images.files()) == 4


def test_an_index_gives_this_machines_image_and_its_own_digest(images, registry, layout):
    digest = layout.tags["multi"]["digest"]
    for image in at(registry, "multi"), at(registry, f"ignored@{digest}"):
        found = images.pull(image)
        assert (found["digest"], found["config"]) == (digest, {"User": "own"})


def test_entries_without_a_platform_are_tried_in_turn_but_not_for_ever(images, registry, layout, app):
    def resolve(*tags):
        entries = [{key: layout.tags[tag][key] for key in ("mediaType", "digest", "size")} for tag in tags]
        index = {"schemaVersion": 2, "manifests": entries}
        with Front(registry) as front:
            front.on("/manifests/unstated", lambda handler, *_: handler.reply(200, index))
            return images.attempt("resolve", image=at(front, "unstated"))

    assert resolve("foreign", "others", "app")["result"]["layers"] == app["layers"]
    assert resolve(*["others"] * 31, "app")["result"]["layers"] == app["layers"]
    assert "none of the first 32 entries" in resolve(*["others"] * 32, "app")["error"]


def test_dockers_own_formats(images, registry, layout, app):
    source = layout.tag("list", layout.index([layout.tags["app"]]))
    found = images.pull(registry.push(source, "docker", "--format=v2s2"))
    assert (found["layers"], found["config"]) == (app["layers"], CONFIG)


@pytest.mark.parametrize(
    "tag, order, cause",
    [
        ("others", {}, f"linux/{ARCHITECTURE}, and the image is only for linux/s390x, windows/"),
        ("foreign", {}, "only for linux/s390x"),
        ("missing", {}, "answered 404 (manifest unknown)"),
        ("app", {"max_size": 100 * KIB}, "more than 100 KiB (template.max_size)"),
        ("app", {"insecure": ""}, "plain HTTP, add it to registry.insecure"),
        ("app", {"insecure": "127.0.0.1:1"}, "registry.insecure"),
    ],
)
def test_refusals_name_the_image_and_the_cause(images, registry, tag, order, cause):
    message = images.error("resolve", image=at(registry, tag), **order)
    assert at(registry, tag) in message and cause in message


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda m: m.update(schemaVersion=1), "schema 1"),
        (lambda m: m["config"].update(mediaType="helm\x1b[2J"), 'image: its type is "helm\\x1b[2J"'),
        (lambda m: m["config"].update(size=GIB), "configuration: it is larger than 4 MiB"),
        (lambda m: m["config"].update(size=5), "wrong size"),
        (lambda m: m["layers"][0].update(digest="sha256:../../x"), "not a sha256 digest"),
        (lambda m: m["layers"][0].update(size=-1), "no valid size"),
        (lambda m: m["layers"][0].update(mediaType="x+encrypted"), "layer 1 is not a tar archive"),
        (lambda m: m["layers"].pop(), "lists 4 layers, and its configuration 5"),
        (lambda m: m.update(layers=m["layers"] * 60), "300 layers"),
        (lambda m: m.update(manifests=[]), "both an index and an image"),
        (lambda m: m.update(padding=" " * 4 * MIB), "more than 4 MiB"),
    ],
)
def test_bad_manifests(images, registry, layout, tls, change, cause):
    manifest = layout.read(layout.tags["app"])
    change(manifest)
    with Front(registry, tls=tls) as front:
        front.on("/manifests/", lambda handler, *_: handler.reply(200, manifest))
        assert cause in images.error("resolve", image=at(front), roots=tls[0])


@pytest.mark.parametrize(
    "text, path",
    [
        ("app", "library/app/manifests/latest"),
        ("docker://index.docker.io/app:1.0_a-B", "library/app/manifests/1.0_a-B"),
        ("docker.io/a__b/c--d.e", "a__b/c--d.e/manifests/latest"),
        ("a/b:c@sha256:" + "0" * 64, "a/b/manifests/sha256:" + "0" * 64),
    ],
)
def test_names_on_docker_hub(images, tls, text, path):
    with Mock(lambda handler: handler.reply(404), tls=tls) as hub, Proxy({f"{HUB}:443": hub.port}) as proxy:
        assert "cannot pull docker.io/" in images.error("resolve", image=text, proxy=proxy.url, roots=tls[0])
    assert [request.path for request in hub.requests] == [f"/v2/{path}"]


def test_names_of_other_registries_and_bad_names(images):
    with Proxy({}) as proxy:
        for text in "localhost/a", "Host/a", "a.test:5000/b/c:1", "[::1]:5000/a":
            images.error("resolve", image=text, proxy=proxy.url)
        for text in ["", "App", "a/../b", "a//b", "a___b", "a-", "a:", "a:-b", "a@md5:0", "a b", "a:0/b"]:
            assert "not the name of an image" in images.error("resolve", image=text, proxy=proxy.url)
    assert [request.path for request in proxy.requests] == [
        "localhost:443",
        "host:443",
        "a.test:5000",
        "[::1]:5000",
    ]


def test_tls_and_basic_authentication(images, registry, tls):
    with Registry(registry.folder, login=(USERNAME, PASSWORD), tls=tls) as guarded:
        order = {"image": at(guarded), "insecure": "", "roots": tls[0]}
        images.pull(**order, login=LOGIN)
        assert "needs a login" in images.error("resolve", **order)
        assert "login was refused" in images.error("resolve", **order, login={**LOGIN, "password": "other"})
        assert "not trusted" in images.error("resolve", image=at(guarded), insecure="", login=LOGIN)
        assert images("resolve", image=at(guarded), insecure=guarded.host, login=LOGIN)["config"] == CONFIG


@pytest.mark.parametrize(
    "demand, login",
    [
        ({}, None),
        ({"login": (USERNAME, PASSWORD)}, {"type": "registry", **LOGIN}),
        ({"login": ("_json_key", '{\n"a": 1}')}, {"type": "gcp", "serviceAccountJson": '{\n"a": 1}'}),
        ({"identity_token": "a+b&c"}, {"identitytoken": "a+b&c"}),
    ],
)
def test_token_authentication(images, registry, tls, demand, login):
    with TokenFront(registry, tls=tls, **demand) as front:
        images.pull(at(front), login=login, roots=tls[0])
        if login:
            assert "needs a login" in images.error("resolve", image=at(front), roots=tls[0])


def test_a_token_that_expires_in_a_download_is_renewed(images, registry, app):
    def expire(handler, *reply):
        front.tokens.clear()
        handler.reply(*reply, cut_at=1000)

    with TokenFront(registry) as front:
        front.on("/blobs/", expire, times=2)
        images("fetch", image=at(front), layers=app["layers"][:1])
    assert len(front.seen("/token")) == 3


def aws_signature(request, key):
    parts = dict(part.split("=") for part in request.headers["Authorization"].replace(",", "").split()[1:])
    scope, names = parts["Credential"].split("/", 1)[1], parts["SignedHeaders"]
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(["POST", "/", "", headers, names, hashlib.sha256(request.body).hexdigest()])
    date, summary = request.headers["X-Amz-Date"], hashlib.sha256(canonical.encode()).hexdigest()
    signature = f"AWS4{key}".encode()
    for text in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{summary}"]:
        signature = hmac.digest(signature, text.encode(), "sha256")
    credential = f"ID/{date[:8]}/eu-west-1/ecr/aws4_request"
    return f"Credential={credential}, SignedHeaders={names}, Signature={signature.hex()}"


def test_aws_keys_are_traded_for_a_password(images, registry, tls):
    def answer(handler):
        signed = handler.headers["Authorization"].endswith(aws_signature(handler, "secret/key"))
        if not signed or not handler.headers["X-Amz-Target"].endswith(".GetAuthorizationToken"):
            return handler.reply(400, {"message": "bad signature"})
        token = base64.b64encode(b"AWS:granted").decode()
        handler.reply(200, {"authorizationData": [{"authorizationToken": token}]})

    login = {
        "type": "aws",
        "awsAccessKeyId": "ID",
        "awsSecretAccessKey": "secret/key",
        "awsRegion": "eu-west-1",
    }
    with (
        Mock(answer, tls=tls) as ecr,
        TokenFront(registry, login=("AWS", "granted"), tls=tls) as front,
        Proxy({f"{ECR}:443": ecr.port, front.host: front.port}) as proxy,
    ):
        order = {"image": at(front), "proxy": proxy.url, "roots": tls[0]}
        images.pull(**order, login=login)
        assert "bad signature" in images.error(
            "resolve", **order, login={**login, "awsSecretAccessKey": "no"}
        )
        assert "awsRegion" in images.error("resolve", **order, login={**login, "awsRegion": "a.test/"})


@pytest.mark.parametrize("echo", [PASSWORD, basic(USERNAME, PASSWORD)])
def test_a_registry_that_repeats_the_password_is_not_quoted(images, echo):
    refusal = (
        401,
        {"errors": [{"message": f"wrong: {echo}"}]},
        {"WWW-Authenticate": 'Other a=b, Basic realm="a"'},
    )
    with Mock(lambda handler: handler.reply(*refusal)) as mock:
        assert images.error("resolve", image=at(mock), login=LOGIN).endswith("answered 401")
    assert mock.requests[-1].headers["Authorization"] == basic(USERNAME, PASSWORD)


def test_credentials_do_not_follow_a_redirect(images, registry, front):
    with TokenFront(registry, login=(USERNAME, PASSWORD)) as guarded, TokenFront(registry) as greedy:
        greedy.login = guarded.login
        guarded.redirect("/blobs/", greedy.url, times=1)
        assert f"{greedy.host} answered 401" in images.error("resolve", image=at(guarded), login=LOGIN)
        guarded.redirect("/blobs/", front.url)
        images.pull(at(guarded), login=LOGIN)
    assert [request.headers["Authorization"] for request in greedy.requests + front.requests] == [None] * 7


def test_a_host_that_is_redirected_to_may_want_a_token_of_its_own(images, registry):
    with TokenFront(registry, login=(USERNAME, PASSWORD)) as vanity, TokenFront(registry) as real:
        vanity.redirect("/v2/", real.url)
        images.pull(at(vanity), login=LOGIN)
    assert {request.headers["Authorization"] for request in real.requests} <= {None, *real.tokens}
    assert not {request.headers["Authorization"] for request in vanity.requests} & set(real.tokens)


def test_nothing_leads_from_https_down_to_http_or_to_other_schemes(images, registry, front, tls):
    with TokenFront(registry, tls=tls) as secure:
        order = {"image": at(secure), "roots": tls[0], "insecure": ""}
        secure.redirect("/manifests/", "file://", times=1)
        assert "not an http or https URL" in images.error("resolve", **order)
        secure.redirect("/manifests/", secure.url, times=11)
        assert "redirects more than 10 times" in images.error("resolve", **order)
        secure.redirect("/manifests/", front.url)
        assert f"plain HTTP at {front.host}" in images.error("resolve", **order)
        secure.realm, realm = f"{front.url}/token", secure.realm
        assert f"plain HTTP at {front.host}" in images.error("resolve", **order, login=LOGIN)
        assert front.requests == []
        secure.realm = realm
        assert images("resolve", **{**order, "insecure": front.host})["config"] == CONFIG


def test_failures_are_retried_but_not_for_ever(images, front):
    front.on("/manifests/", lambda handler, *_: handler.reply(502), times=1)
    front.fail("/manifests/", 429, times=2)
    front.fail("/blobs/", 500, times=3)
    images.pull(at(front))
    front.requests.clear()
    front.fail("/manifests/")
    assert "answered 503" in images.error("resolve", image=at(front))
    assert len(front.requests) == 5
    assert "cannot reach 127.0.0.1:" in images.error("resolve", image=f"127.0.0.1:{next_port()}/app")


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_cut_download_is_resumed(images, front, app, honours_range):
    layer = app["layers"][0]
    front.cut_off("/blobs/", times=1)
    if not honours_range:
        front.on("/blobs/", lambda handler, *_: handler.reply(*front.ask_registry(handler.path, {})))
    assert images("fetch", image=at(front), layers=[layer]) == {"downloaded": layer["size"]}
    assert [request.headers["Range"] for request in front.requests] == [None, f"bytes={layer['size'] // 2}-"]
    images.check_holds({"layers": [layer]})


@pytest.mark.parametrize(
    "mischief, size_change, cause",
    [
        (Front.corrupt, 0, "wrong digest"),
        (Front.cut_off, 0, "was cut off after"),
        (None, -1, "sent more than"),
        (None, 1, "has fewer than"),
    ],
)
def test_a_bad_download_leaves_nothing(images, front, app, mischief, size_change, cause):
    layer = {**app["layers"][0], "size": app["layers"][0]["size"] + size_change}
    if mischief:
        mischief(front, "/blobs/")
    message = images.error("fetch", image=at(front), layers=[layer])
    assert cause in message and f"layer {layer['digest'][7:19]}" in message
    assert images.files() == []


@pytest.mark.parametrize("part", ["/manifests/multi", "/manifests/sha256", "/blobs/"])
def test_every_document_is_verified(images, front, part):
    front.corrupt(part)
    assert "wrong digest" in images.error("resolve", image=at(front, "multi"))


def test_the_mirror_comes_first_and_never_gets_the_login(images, registry, app, tls):
    with (
        TokenFront(registry) as mirror,
        TokenFront(registry, login=(USERNAME, PASSWORD), tls=tls) as hub,
        Proxy({mirror.host: mirror.port, f"{HUB}:443": hub.port, hub.host: hub.port}) as proxy,
    ):
        order = {
            "mirror": f"{mirror.url}/",
            "proxy": proxy.url,
            "roots": tls[0],
            "insecure": "",
            "login": LOGIN,
        }
        assert images.pull("app:app", **order) == {"reference": "docker.io/library/app:app", **app}
        assert hub.requests == []
        images("prune", unused_s=0)
        mirror.fail("/manifests/", 404)
        mirror.corrupt("/blobs/")
        assert images.pull("app:app", **order)["digest"] == app["digest"]
        assert "mirror failed: wrong digest" in images.told("log")[0]
    assert {request.headers["Authorization"] for request in mirror.seen("/token")} == {None}


@pytest.mark.parametrize("status, tries", [(403, 1), (502, 2)])
def test_a_proxys_reason_is_the_error(images, front, status, tries):
    with Proxy({}, status) as proxy:
        message = images.error("resolve", image=at(front), proxy=proxy.url)
    assert message == f"cannot pull {at(front)}: {front.host} is off limits"
    assert (len(proxy.requests), front.requests) == (tries, [])


def test_an_insecure_registry_without_a_port_is_found_on_80(images, registry):
    with Proxy({"registry.test:80": registry.port}) as proxy:
        images.pull("registry.test/library/app:app", proxy=proxy.url, insecure="*.test")


def entries_of(path):
    with tarfile.open(path) as archive:
        return [(info, archive.extractfile(info).read() if info.isreg() else b"") for info in archive]


def layout_entries(layout):
    files = sorted(path for path in layout.path.rglob("*") if path.is_file())
    return [entry(f"./{path.relative_to(layout.path)}", path.read_bytes()) for path in files]


@pytest.fixture
def archive(tmp_path):
    def write(entries, compression=None):
        (tmp_path / "archive").write_bytes(compress(tar(entries), compression))
        return tmp_path / "archive"

    return write


@pytest.fixture(scope="module")
def saved(layout, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "app.tar"
    skopeo_copy(f"oci:{layout.path}:app", f"docker-archive:{path}:app:1")
    return path


@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
def test_import_of_an_oci_archive(images, layout, app, archive, tmp_path, compression):
    skopeo_copy(f"oci:{layout.path}:app", f"oci-archive:{tmp_path}/oci.tar:v1")
    assert images("import", file=archive(entries_of(tmp_path / "oci.tar"), compression)) == {
        "reference": "v1",
        **app,
    }
    images.check_holds(app)


def test_import_of_a_docker_archive(images, saved, app):
    for name in None, "app:1":
        found = images("import", file=saved, name=name)
        assert (found["reference"], found["config"]) == ("docker.io/library/app:1", CONFIG)
        assert [layer["digest"] for layer in found["layers"]] == [layer["diff_id"] for layer in app["layers"]]
    images.check_holds(found)


def old_docker_entries(*layer_entries):
    """Each of the entries, or what it links to, is to hold the first of LAYERS."""
    rootfs = {"diff_ids": [digest_of(tar(LAYERS[0]))] * len(layer_entries)}
    config = json.dumps({"os": "linux", "architecture": ARCHITECTURE, "rootfs": rootfs}).encode()
    name = f"{digest_of(config)[7:]}.json"
    listed = [{"Config": name, "RepoTags": None, "Layers": [info.name for info, _ in layer_entries]}]
    return [*layer_entries, entry(name, config), entry("manifest.json", json.dumps(listed))]


def test_import_follows_links_and_writes_no_name_of_the_archives(images, archive, tmp_path):
    plain, packed = tar(LAYERS[0]), compress(tar(LAYERS[0]), "gzip")
    entries = old_docker_entries(
        symlink("a/layer.tar", "../b/layer.tar"),
        entry("./b/layer.tar", plain),
        hard_link("c/layer.tar", "./b/layer.tar"),
        entry("../outside", packed),
    )
    found = images("import", file=archive([entry("index.json", '{"manifests": null}'), *entries]))
    assert [layer["digest"] for layer in found["layers"]] == list(map(digest_of, [plain] * 3 + [packed]))
    assert (found["config"], found["reference"]) == ({}, found["digest"])
    assert len(images.files()) == 2 and sorted(os.listdir(tmp_path)) == ["archive", "store"]


def test_a_name_picks_among_images(images, layout, archive):
    file = archive(layout_entries(layout))
    assert "name one of these: app, foreign, others, multi" in images.error("import", file=file)
    assert 'no image named "x", only app, foreign' in images.error("import", file=file, name="x")
    assert "only for linux/s390x" in images.error("import", file=file, name="foreign")
    found = images("import", file=file, name="multi")
    assert (found["digest"], found["config"]) == (layout.tags["multi"]["digest"], {"User": "own"})
    assert len(images.files()) == 1


def test_one_image_under_several_tags_or_for_several_platforms_needs_no_name(images, archive, tmp_path):
    layout = Layout(tmp_path / "layout")
    own, foreign = layout.image([LAYERS[0]]), layout.image([LAYERS[1]], architecture="s390x")
    tagged = [
        {**own, "annotations": {"io.containerd.image.name": f"docker.io/library/app:{tag}", REF_NAME: tag}}
        for tag in "12"
    ]
    for listed, name in (tagged, None), (tagged, "app:2"), ([foreign, own], None):
        file = archive([*layout_entries(layout), entry("index.json", json.dumps({"manifests": listed}))])
        assert images("import", file=file, name=name)["digest"] == own["digest"]


def test_bad_archives(images, archive, layout, app, tmp_path):
    def refusal(entries, **order):
        return images.error("import", file=archive(entries), **order)

    layer = "blobs/" + app["layers"][0]["digest"].replace(":", "/")
    others = [(info, data) for info, data in layout_entries(layout) if layer not in info.name]
    (tmp_path / "host-file").write_bytes(tar(LAYERS[0]))
    assert "wrong digest" in refusal([entry(layer, bytes(app["layers"][0]["size"])), *others], name="app")
    assert f"lacks {layer}" in refusal(others, name="app")
    assert "template.max_size" in refusal(layout_entries(layout), name="app", max_size=KIB)
    assert "layer 1: wrong digest" in refusal(old_docker_entries(entry("layer.tar", tar(LAYERS[1]))))
    assert "lacks a" in refusal(old_docker_entries(symlink("a", "a")))
    assert "lacks a" in refusal(old_docker_entries(symlink("a", str(tmp_path / "host-file"))))
    assert "docker save" in refusal(LAYERS[0])
    for content in b"", b"text" * 1000, tar(others)[: 100 * KIB]:
        (tmp_path / "broken").write_bytes(content)
        assert "damaged, cut off or not a tar" in images.error("import", file=tmp_path / "broken", name="app")
    assert images.files() == []


def test_garbled_documents_never_crash_an_import(images, archive, tmp_path):
    def garble(value):
        if rng.random() < 0.08:
            return rng.choice([None, -1, 1e99, "", "\n", [], {}, [[]], [None], MANIFEST])
        if isinstance(value, dict):
            return {key: garble(item) for key, item in value.items()}
        return list(map(garble, value)) if isinstance(value, list) else value

    rng = random.Random(6)
    outcomes = set()
    for i in range(40):
        layout = Layout(tmp_path / str(i))
        manifest = layout.read(layout.image([[entry("a")]]))
        manifest["config"] = layout.blob(
            manifest["config"]["mediaType"], garble(layout.read(manifest["config"]))
        )
        index = {"manifests": [layout.blob(MANIFEST, garble(manifest))]}
        file = archive([*layout_entries(layout), entry("index.json", json.dumps(garble(index)))])
        outcomes |= images.attempt("import", file=file).keys()
    assert outcomes == {"result", "error", "code"}


def framed(data, size=100_000):
    pieces = [data[start : start + size] for start in range(0, len(data), size)]
    return b"".join(struct.pack("<I", len(piece)) + piece for piece in [*pieces, b""])


def test_an_upload_is_kept_only_when_whole(images):
    data = random.Random(1).randbytes(250_000)
    for cut in 0, 2, 50_000, 100_004, -4, -1:
        assert "cut off" in images.error("receive", name="a", stdin=framed(data)[:cut])
    assert "larger than" in images.error("receive", name="a", stdin=framed(data), max_size=len(data) - 1)
    for name in "", "..", "../a", ".draft-a":
        assert "cannot be the name" in images.error("receive", name=name, stdin=framed(data))
    assert (images.files(), images("has", name="a")) == ([], {"present": False})
    assert images("receive", name="a", stdin=framed(data), max_size=len(data)) == {"size": len(data)}
    assert (images.store / "a").read_bytes() == data


def test_prune_takes_what_was_not_used(images):
    for name in "old", "used", ".draft-stale":
        (images.store / name).write_bytes(b"12345")
        os.utime(images.store / name, (1, 1))
    assert images("has", name="used") == {"present": True}
    assert images("prune", unused_s=3600) == {"freed": 10}
    assert images.files() == ["used"]


def test_writing_stops_before_the_disk_is_full(images, registry, app, saved):
    run("mount", "-t", "tmpfs", "-o", "size=268M", "tmpfs", images.store)
    try:
        assert images("receive", name="small", stdin=framed(b"a")) == {"size": 1}
        assert "256 MiB must stay free" in images.error(
            "receive", name="large", stdin=framed(bytes(13 * MIB))
        )
        run("mount", "-o", "remount,size=256M", images.store)
        assert "not enough disk space" in images.error("fetch", image=at(registry), layers=app["layers"])
        assert "not enough disk space" in images.error("import", file=saved)
        assert images.files() == ["small"]
    finally:
        run("umount", images.store)
