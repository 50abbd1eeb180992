"""The layer that fits any template to its host, and how builds are kept free of it."""

import contextlib
import json
import os
import random
import shutil
import stat
import subprocess
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import BASE, HUTCH
from outside import goods
from outside.client import cli, succeed
from outside.fixtures import environment
from outside.names import fresh
from outside.web import basic

from guest import output

FURNISH = Path(__file__).parents[3] / "templates/base/furnish"
BUNDLE = "etc/ssl/certs/ca-certificates.crt"
ROOTS = "usr/local/share/ca-certificates/hutch.crt"
PIP, NPM, APT = (f"{tool}.example.test" for tool in ("pip", "npm", "apt"))
THEIR_ROOT = "-----BEGIN CERTIFICATE-----\ndGhlaXJz\n-----END CERTIFICATE-----"
SOURCES = {
    "etc/apt/sources.list": (
        "# deb http://ftp.example.debian.org/debian old main\r\n"
        "deb [arch=all]\thttp://ftp.example.debian.org/debian/ stable main\r\n"
        "deb http://third.example.test/debian stable main"
    ),
    "etc/apt/sources.list.d/debian.sources": (
        "Types: deb\nURIs: https://other.example.debian.org/debian\nSuites: stable-updates\n"
        "Components: main\n\n"
        "Types: deb\nURIs: http://ftp.example.debian.org/debian-security\nSuites: stable-security\n"
        "Components: main\n"
    ),
}


class Link(str):
    pass


def grow(top, entries):
    """A path that ends in a slash is a folder."""
    top.mkdir(exist_ok=True)
    for name, content in entries.items():
        path = top / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content)
        elif not name.endswith("/"):
            path.write_bytes(content.encode())
    return top


def files(top):
    return {
        str(path.relative_to(top)): path.read_bytes().decode()
        for path in top.rglob("*")
        if stat.S_ISREG(path.lstat().st_mode)
    }


def names(top):
    return {str(path.relative_to(top)) for path in top.rglob("*")}


def look(path):
    status = path.lstat()
    return status.st_mode, status.st_uid, status.st_gid


def images(command, **order):
    done = subprocess.run(
        [Path(HUTCH).parent / "src/hutch-images", command],
        env={"HUTCH_ORDER": json.dumps(order, default=str)},
        capture_output=True,
    )
    last = json.loads(done.stderr.splitlines()[-1])
    assert (done.returncode, list(last)) == (0, ["result"]), last
    return last["result"]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """What a start leaves on a host with mirrors, their logins, a company's CA and an empty `base`."""
    top = tmp_path_factory.mktemp("host")
    goods.make_certificates(top)
    egress, extra, company = ((top / f"{name}.pem").read_text() for name in ("ca", "stranger", "web"))
    public = next(Path("/usr/share/ca-certificates/mozilla").glob("*.crt")).read_text()
    grow(
        top,
        {
            **{f"templates/base/{name}/": "" for name in ("dev", "proc", "sys", "etc")},
            "roots.pem": public + company + (top / "web.key").read_text(),
            "sources.list": (
                "deb http://third.example.test/debian stable main\n"
                f"deb https://{APT}/our_debian stable main\n"
                f"deb https://{APT}/our_debian stable-updates main\n"
                f"deb http://me:secret%401@{APT}/security stable-security main\n"
                f"deb http://{APT}/plain stable contrib\n"
            ),
            f"lists/{APT}_our%5fdebian_dists_stable_InRelease": "Origin: Debian\n",
            f"lists/{APT}_security_dists_stable-security_InRelease": "Origin: Debian\n",
            "auth/ours.conf": f"machine {APT}\n  login me password secret2 # ours\n",
            "apt.conf": (
                f'Dir::Etc::sourcelist "{top}/sources.list"; Dir::Etc::sourceparts "{top}/none";\n'
                f'Dir::Etc::netrcparts "{top}/auth"; Dir::State::lists "{top}/lists";\n'
            ),
            "npmrc": (
                f"\ufeffregistry=https://{NPM}/all/\r\n@we:registry=https://{NPM}/all/we/\r\n"
                f'//{NPM}/:_auth="c2VjcmV0Mw=="\r\n//{NPM}/all/we/:_authToken=${{TOKEN}}\r\n'
                "//unused.example.test/:_authToken=secret0\r\n"
            ),
            ".netrc": (
                f"machine {PIP}.other.test login a password secret0\n"
                f"machine {PIP} login me password secret6\ndefault login a password secret0\n"
            ),
        },
    )
    with open(top / "logins", "w") as logins:
        variables = environment(
            HOME=top,
            SSL_CERT_FILE=top / "roots.pem",
            APT_CONFIG=top / "apt.conf",
            NPM_CONFIG_USERCONFIG=top / "npmrc",
            TOKEN="secret4",
            PIP_INDEX_URL=f"https://me:secret5@{PIP}/all/simple/",
            PIP_EXTRA_INDEX_URL=f"http://{PIP}:8080/simple",
            HUTCH_LOGINS_FD=logins.fileno(),
        )
        done = subprocess.run(
            ["bash", FURNISH, top / "templates/base"],
            env=variables,
            input=egress + extra,
            text=True,
            capture_output=True,
            pass_fds=[logins.fileno()],
        )
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(
        top=top,
        site=top / "templates/workshop/site",
        said=done.stdout + done.stderr,
        ours=[egress, extra, company],
        public=public,
    )


@pytest.fixture
def furnish(host, tmp_path):
    def run(tree, **more):
        return images("furnish", site=host.site, tree=tree, into=tmp_path / "layer", **more)

    return run


@pytest.fixture
def layer_of(furnish, tmp_path):
    def make(entries, **more):
        furnish(grow(tmp_path / "tree", entries), **more)
        return tmp_path / "layer"

    return make


# --- The start


def test_logins_go_to_their_descriptor_alone(host):
    assert sorted((host.top / "logins").read_text().splitlines()) == [
        f"http://{APT}/security/ escaped me:secret%401",
        f"http://{PIP}:8080 plain me:secret6",
        f"https://{APT}/our_debian/ plain me:secret2",
        f"https://{NPM}/all/ base64 c2VjcmV0Mw==",
        f"https://{NPM}/all/we/ token secret4",
        f"https://{PIP}/all escaped me:secret5",
    ]
    for text in [host.said, *files(host.top / "templates").values()]:
        assert not any(word in text for word in ("secret", "c2VjcmV0", "PRIVATE KEY"))


def test_pulls_trust_the_host_and_sandboxes_its_extra_roots(host):
    egress, extra, company = host.ours
    assert (host.top / "templates/workshop" / BUNDLE).read_text() == host.public + company + extra
    ours = (host.top / "templates/base.site" / ROOTS).read_text()
    assert [each in ours for each in (egress, extra, company, host.public)] == [True, True, True, False]


def test_an_empty_base_gets_the_defaults_of_the_hosts_tools(host):
    learned = (host.top / "templates/base.defaults").read_text().split()
    asked = ["/usr/bin/python3", "-c", "from pip._internal.models.index import PyPI; print(PyPI.simple_url)"]
    assert learned[1:2] == subprocess.run(asked, capture_output=True, text=True).stdout.split()


# --- furnish


def test_an_empty_image_gets_what_docker_would_give_it(host, layer_of):
    layer = layer_of({})
    found = files(layer)
    assert set(found) == {BUNDLE, ROOTS} | {
        f"etc/{name}" for name in ("resolv.conf", "hosts", "hostname", "pip.conf", "npmrc")
    }
    assert all((layer / name).is_dir() for name in ("dev", "proc", "sys"))
    assert "\nnameserver 198.18.0.1\n" in found["etc/resolv.conf"]
    assert found["etc/hostname"].strip() in found["etc/hosts"].split()
    assert all(each in found[BUNDLE] for each in [host.public, *host.ours])
    assert f"index-url = https://{PIP}/all/simple/" in found["etc/pip.conf"]


@pytest.mark.parametrize(
    ("links", "own", "added"),
    [
        ({"etc/ssl/cert.pem": "certs/ca-certificates.crt"}, BUNDLE, BUNDLE),
        ({}, "etc/ssl/cert.pem", BUNDLE),
        (
            {
                "etc/ssl/certs": "../pki/tls/certs",
                "etc/pki/tls/certs/ca-bundle.crt": "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
            },
            "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
            "etc/pki/tls/certs/ca-certificates.crt",
        ),
    ],
)
def test_an_images_own_bundle_gains_our_roots(host, layer_of, links, own, added):
    layer = layer_of({own: THEIR_ROOT} | {name: Link(target) for name, target in links.items()})
    for path in (own, added):
        text = (layer / path).read_text()
        assert text.startswith(THEIR_ROOT + "\n") and host.public not in text
        assert [text.count(each) for each in host.ours] == [1, 1, 1]
    assert not names(layer) & set(links)


def test_folders_look_like_the_templates_and_only_changes_are_written(furnish, tmp_path):
    folders = ["etc/sudoers.d/", "etc/apt/apt.conf.d/", "etc/profile.d/", "usr/local/", "dev/"]
    tree, layer = grow(tmp_path / "tree", dict.fromkeys(folders, "")), tmp_path / "layer"
    for number, name in enumerate(folders):
        os.chown(tree / name, number, number + 1)
        (tree / name).chmod(0o2750)
    assert furnish(tree) == {"changed": True}
    assert [look(layer / name) for name in folders] == [look(tree / name) for name in folders]
    assert look(layer / "etc/sudoers.d/hutch") == (stat.S_IFREG | 0o440, 0, 0)
    script = f'. {layer}/etc/profile.d/00-hutch.sh; echo "$PATH ${{HUTCH_PATH-gone}}"'
    for variables, seen in [({"HUTCH_PATH": "/a b"}, b"/a b gone\n"), ({"PATH": "/c"}, b"/c gone\n")]:
        assert subprocess.check_output(["/bin/sh", "-c", script], env=variables) == seen

    def stamps():
        return {name: (layer / name).stat().st_ctime_ns for name in files(layer)}

    before = stamps()
    assert furnish(tree) == {"changed": False}
    shutil.rmtree(tree / "etc/apt")
    assert furnish(tree) == {"changed": True}
    del before["etc/apt/apt.conf.d/50hutch"]
    assert stamps() == before and not (layer / "etc/apt").exists()


def test_an_images_own_mirrors_hold(layer_of):
    own = {"etc/pip.conf": "[global]\r\nindex_url = x\r\n", "etc/npmrc": "\ufeffregistry=x\n"}
    assert not [name for name in files(layer_of(own)) if "pip" in name or "npm" in name]
    others = {"etc/pip.conf": "[global]\ntimeout = 9\n", "etc/npmrc": "fund=false\n"}
    found = files(layer_of(others | {"usr/local/lib/node_modules/npm/": ""}))
    assert "etc/pip.conf" not in found and PIP in found["etc/xdg/pip/pip.conf"]
    assert NPM in found["usr/local/etc/npmrc"]
    assert NPM in found["etc/npmrc"] and found["etc/npmrc"].endswith("fund=false\n")


def test_apt_reads_the_hosts_mirrors_in_place_of_the_distributions(layer_of):
    layer = layer_of(SOURCES)
    asked = ["apt-get", "-o", f"Dir::Etc={layer}/etc/apt", "indextargets", "--no-release-info", "--format"]
    assert set(subprocess.check_output([*asked, "$(REPO_URI) $(RELEASE)"], text=True).splitlines()) == {
        f"https://{APT}/our_debian/ stable",
        f"https://{APT}/our_debian/ stable-updates",
        f"http://{APT}/security/ stable-security",
        "http://third.example.test/debian/ stable",
    }


def test_links_lead_nowhere_outside_and_only_files_are_read(host, furnish, tmp_path):
    outside = grow(tmp_path / "outside", {"bundle": THEIR_ROOT})
    links = {
        "etc/ssl/cert.pem": outside / "bundle",
        "usr": "../outside",
        "etc/hosts": "hosts",
        "dev": outside,
    }
    tree = grow(tmp_path / "tree", {name: Link(target) for name, target in links.items()})
    grow(tree, {"etc/resolv.conf": Link("/proc/resolv.conf"), "etc/hostname/": "", "etc/ssl/certs/": ""})
    os.mkfifo(tree / BUNDLE)
    with open(tree / "etc/ssl/ca-bundle.pem", "w") as huge:
        huge.write(THEIR_ROOT)
        huge.truncate(2**30)
    furnish(tree)

    found = files(tmp_path / "layer")
    assert names(outside) == {"bundle"} and not any(THEIR_ROOT in text for text in found.values())
    assert set(found) == {BUNDLE, ROOTS.replace("usr", "outside")} | {
        f"etc/{name}" for name in ("resolv.conf", "hosts", "pip.conf", "npmrc")
    }
    assert stat.S_ISDIR(look(tmp_path / "layer/dev")[0])


def test_no_folder_hides_anything_but_a_folder(furnish, tmp_path):
    """One layer is updated from tree to tree, and must end as a new one would."""
    chance = random.Random(6)
    places = "etc etc/ssl etc/ssl/certs etc/hosts etc/profile.d usr usr/local usr/local/share a a/b".split()
    for number in range(40):
        tree = grow(tmp_path / f"tree{number}", {})
        for name in chance.sample(places, 5):
            target = chance.choice(["/", "", "../", "../../"]) + chance.choice(places)
            if not any(os.path.islink(each) for each in [tree / name, *(tree / name).parents]):
                with contextlib.suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
                    grow(tree, chance.choice([{name: Link(target)}] * 3 + [{name: "x"}, {f"{name}/": ""}]))
        furnish(tree)
        for name in names(tmp_path / "layer") & names(tree):
            kinds = [stat.S_ISDIR(look(top / name)[0]) for top in (tmp_path / "layer", tree)]
            assert kinds[0] == kinds[1], (number, name)
    updated = (tmp_path / "layer").rename(tmp_path / "updated")
    furnish(tree)
    assert (names(updated), files(updated)) == (names(tmp_path / "layer"), files(tmp_path / "layer"))


def test_under_gvisor_the_agent_takes_sudos_place(furnish, tmp_path):
    tree = grow(tmp_path / "tree", {"bin/sudo": "real", "usr/bin": Link("../bin")})
    (tree / "bin/sudo").chmod(0o4755)
    layer = tmp_path / "gvisor"
    for agent in ("/.hutch/1/agent", "/.hutch/2/agent"):
        furnish(tree, gvisor_into=layer, gvisor_sudo=agent)
        assert os.readlink(layer / "bin/sudo") == agent
    assert files(layer) == {".hutch-sudo": "real"} and look(layer / ".hutch-sudo")[0] == stat.S_IFREG | 0o755

    (tree / "bin/sudo").rename(tree / "bin/doas")
    (tree / "bin/sudo").symlink_to("doas")
    furnish(tree, gvisor_into=layer, gvisor_sudo=agent)
    assert names(layer) == {".hutch"}


# --- scrub


@pytest.fixture
def build(host, furnish, tmp_path):
    """Runs a step at the top of a furnished template. Returns its changes, scrubbed."""

    def run(below, script, **order):
        furnish(below)
        grow(tmp_path, {"root/": "", "work/": "", "top/": ""})
        mount = f"mount -t overlay -o lowerdir=layer:{below},upperdir=root,workdir=work,metacopy=off none top"
        subprocess.run(
            ["unshare", "--mount", "sh", "-ec", f"{mount}; cd top; {script}"], cwd=tmp_path, check=True
        )
        images("scrub", root=tmp_path / "root", below=below, **{"site": host.site} | order)
        return tmp_path / "root"

    return run


def test_update_ca_certificates_leaves_nothing_of_ours(host, build, tmp_path):
    """Without the image's roots, which take long. Only a lone one of ours is linked by its hash."""
    mine = host.top / "untrusted.pem"
    root = build(
        BASE,
        f"""
        sed -i -e '/^mozilla/d' etc/ca-certificates.conf
        cp {mine} usr/local/share/ca-certificates/mine.crt
        sed -i '/END CERT/{{a# hutch-site: end\nq}}' {ROOTS}
        mount --rbind /dev dev
        env -i PATH=/usr/sbin:/usr/bin chroot . update-ca-certificates --fresh
        ls -l etc/ssl/certs | grep -q -- '-> hutch.pem'
        """,
    )
    assert (root / BUNDLE).read_text() == mine.read_text()
    assert not (root / ROOTS).exists()
    targets = {os.readlink(path) for path in (root / "etc/ssl/certs").iterdir() if path.is_symlink()}
    assert targets == {"/usr/local/share/ca-certificates/mine.crt", "mine.pem"}


@pytest.mark.parametrize("knows_site", [True, False])
def test_what_a_step_added_to_our_files_stays_alone(build, tmp_path, knows_site):
    below = grow(tmp_path / "tree", SOURCES | {"var/lib/apt/lists/": "", "gone": ""})
    lists = "var/lib/apt/lists"
    root = build(
        below,
        f"""
        echo 'mine = 1' | tee -a etc/resolv.conf etc/hosts etc/pip.conf etc/npmrc {BUNDLE}
        chmod 0600 etc/npmrc
        touch {ROOTS} {lists}/{APT}_our%5fdebian_dists_stable_InRelease {lists}/third.example.test_dists_a
        sed -i.bak 's/ main/ main contrib/' etc/apt/sources.list.d/debian.sources etc/apt/sources.list
        cp {BUNDLE} copy.pem
        rm etc/hostname gone
        """,
        **({} if knows_site else {"site": tmp_path / "none"}),
    )
    assert files(root) == {
        "etc/pip.conf": "[global]\nmine = 1\n",
        **dict.fromkeys(["etc/npmrc", BUNDLE, "copy.pem"], "mine = 1\n"),
        **{f"{name}.bak": text for name, text in SOURCES.items()},
        **{name: text.replace(" main", " main contrib") for name, text in SOURCES.items()},
        f"{lists}/third.example.test_dists_a": "",
    }
    assert look(root / "etc/npmrc")[0] == stat.S_IFREG | 0o600
    assert {"gone", "etc/hostname", "usr"} & names(root) == {"gone"}


def test_mirrors_are_found_where_a_step_dropped_the_marks(build, tmp_path):
    below = grow(tmp_path / "tree", {"etc/apt/sources.list": SOURCES["etc/apt/sources.list"]})
    root = build(
        below,
        """
        sed -i '/^#/d' etc/pip.conf etc/npmrc etc/apt/sources.list
        echo 'timeout = 9' >>etc/pip.conf
        touch etc/hostname
        """,
    )
    assert files(root) == {
        "etc/pip.conf": "[global]\ntimeout = 9\n",
        "etc/apt/sources.list": SOURCES["etc/apt/sources.list"].split("\n", 1)[1],
    }


# --- machine


def test_a_machine_gets_the_site_and_a_disk(layer_of, tmp_path):
    layer = layer_of({"etc/sudoers.d/": "", "bin/a": "content", "bin/b": Link("a")})
    os.chown(tmp_path / "tree/bin/a", 7, 8)
    os.chown(layer / "etc/sudoers.d", 3, 4)
    into = grow(tmp_path / "machine", {})

    def machine(site_layer=layer, **order):
        return images("machine", tree=tmp_path / "tree", site_layer=site_layer, into=into, **order)["changed"]

    assert machine(with_disk=False) and names(into) == {"site.cpio"}
    unpacked = grow(tmp_path / "unpacked", {})
    subprocess.run(["busybox", "cpio", "-i", "-F", into / "site.cpio"], cwd=unpacked, check=True)
    assert files(unpacked / "own-site") == files(layer)
    assert all(look(unpacked / "own-site" / name) == look(layer / name) for name in names(layer))

    subprocess.run(["cp", "-r", "--preserve=mode,ownership", layer, tmp_path / "copy"], check=True)
    before = (into / "site.cpio").stat()
    assert not machine(tmp_path / "copy", with_disk=True)
    assert (into / "site.cpio").stat().st_ino == before.st_ino
    disk = into / "disk.img"
    subprocess.run(["e2fsck", "-fn", disk], check=True, capture_output=True)
    assert subprocess.check_output(["debugfs", "-R", "cat /bin/a", disk]) == b"content"
    assert b"User:     7   Group:     8" in subprocess.check_output(["debugfs", "-R", "stat /bin/a", disk])

    made = disk.stat()
    (layer / "etc/hosts").write_text("other")
    assert machine(with_disk=True)
    assert (disk.stat().st_ino, made.st_mode & 0o777) == (made.st_ino, 0o644)
    assert names(into) == {"site.cpio", "disk.img"}


# --- Builds

MIRROR, PASSWORD = "pip.private.test", "mirror-password"
INSTALL = f"""
FROM base AS installer
RUN pip install --target /installed pyhello && cp /{BUNDLE} /etc/pip.conf /installed
RUN curl -fsS https://{MIRROR}/leak >/installed/echoed
RUN env >/root/env && grep -rq {MIRROR} /etc && ! grep -rq '{PASSWORD[:-1]}[{PASSWORD[-1]}]' /etc /root
FROM scratch
COPY busybox /bin/sh
COPY --from=installer /installed/pyhello.py /installed/*.c* /installed/echoed /
RUN echo '# mine' >>/{BUNDLE} && echo 'timeout = 9' >>/etc/pip.conf && echo '# mine' >>/etc/resolv.conf
"""


class Guarded(dict):
    """A mirror's files, which it shows only for the password."""

    def __init__(self, world):
        super().__init__(world.mirrors[goods.PYPI])
        self.world = world

    def get(self, path):
        request = self.world.requests[-1]
        if request.headers["Authorization"] != basic("me", PASSWORD):
            return None
        return (
            ("text/plain", f"{request.headers['Authorization']} {PASSWORD}".encode())
            if path == "/leak"
            else super().get(path)
        )


@pytest.fixture
def company(world, start_other):
    world.mirrors[MIRROR] = Guarded(world)
    variables = environment(PIP_INDEX_URL=f"https://me:{PASSWORD}@{MIRROR}/simple")
    started = []
    yield lambda settings: started.append(start_other(settings, environment=variables)) or started[-1]
    # Other tests take the state folder over, and expect no cached steps in it.
    for server in started:
        succeed(server, "template", "prune")


def run_build(server, folder, dockerfile):
    grow(folder, {"Dockerfile": dockerfile})
    return cli(server, "template", "build", "ours", folder)


def exported(server, file):
    """The content of each regular file, in all the layers."""
    succeed(server, "template", "export", "ours", file)
    found = {}
    with tarfile.open(file) as archive:
        for blob in filter(tarfile.TarInfo.isfile, archive):
            with (
                contextlib.suppress(tarfile.ReadError),
                tarfile.open(fileobj=archive.extractfile(blob)) as layer,
            ):
                found |= {
                    os.path.normpath(each.name): layer.extractfile(each).read()
                    for each in layer
                    if each.isfile()
                }
    return found


def test_a_build_installs_from_a_private_mirror_and_keeps_nothing_of_it(world, company, tmp_path):
    server = company({})
    shutil.copy(shutil.which("busybox"), grow(tmp_path / "context", {}))
    built = run_build(server, tmp_path / "context", INSTALL)
    assert built.returncode == 0, built.stderr
    found = exported(server, tmp_path / "ours.tar")
    succeed(server, "template", "rm", "ours")

    del found["bin/sh"]
    assert b"hello from pyhello" in found.pop("pyhello.py")
    assert found.pop("echoed").replace(b"*", b"") == b"Basic  "
    assert (found[BUNDLE], found["etc/pip.conf"]) == (b"# mine\n", b"[global]\ntimeout = 9\n")
    assert "etc/resolv.conf" not in found and b"BEGIN CERTIFICATE" in found["ca-certificates.crt"]
    extra_root = (world.folder / "ca.pem").read_text()
    for text in [*(content.decode() for content in found.values()), server.log]:
        assert PASSWORD not in text and extra_root not in text
    assert not [name for name, content in found.items() if MIRROR.encode() in content]
    assert PASSWORD not in built.stdout + built.stderr


def test_build_egress_is_obeyed_and_only_builds_get_the_login(world, company, tmp_path):
    server = company({"build.egress": "deny", "egress.allow_private": "@pypi"})
    built = run_build(
        server, tmp_path / "context", f"FROM base\nRUN curl -f https://{MIRROR}/simple/pyhello/\n"
    )
    assert built.returncode == 1 and f"add {MIRROR} to build.egress" in built.stderr
    assert "hutch allow" not in built.stderr

    pulled = cli(server, "template", "build", "ours", "--image", f"{fresh('private')}/image")
    assert pulled.returncode == 1 and "egress.allow_private" in pulled.stderr
    assert world.connections == []

    with server.create(network={"allow_out": ["@pypi"]}) as sandbox:
        output(sandbox, f"curl -sS https://{MIRROR}/simple/pyhello/")
    assert [each.headers["Authorization"] for each in world.requests] == [None]
