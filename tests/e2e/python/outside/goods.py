"""What the test hosts serve: certificates, packages and a repository."""

import base64
import hashlib
import io
import json
import os
import subprocess
import tarfile
import zipfile

from .link import PROXY, WEB
from .names import ZONES

PYPI, EXTRA_PYPI, NPM, APT = (f"{name}.example.test" for name in ("pypi", "extra-pypi", "npm", "apt"))


def _run(folder, *command):
    variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)


def _certificate(folder, name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", f"{name}.key"]
    _run(
        folder, "openssl", "req", "-x509", *key, "-subj", f"/CN=test {name}", "-out", f"{name}.pem", *options
    )


def make_certificates(folder):
    """`ca` signs `web`, which names every zone but `misnamed`. `stranger` signs `untrusted`."""
    trusted = [f"DNS:*.{zone}.test" for zone in ZONES if zone not in ("untrusted", "misnamed")]
    for authority, leaf, names in [
        ("ca", "web", [*trusted, f"IP:{WEB}", f"IP:{PROXY}"]),
        ("stranger", "untrusted", ["DNS:*.untrusted.test"]),
    ]:
        _certificate(folder, authority, "-addext", "keyUsage=critical,keyCertSign")
        _certificate(
            folder,
            leaf,
            *("-CA", f"{authority}.pem", "-CAkey", f"{authority}.key"),
            *("-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={','.join(names)}"),
        )


def _index(name):
    files = {
        f"{name}.py": f"def main():\n    print('hello from {name}')\n",
        f"{name}-1.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{name}-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{name}-1.0.dist-info/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{name}-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    wheel, file = packed.getvalue(), f"{name}-1.0-py3-none-any.whl"
    link = f'<a href="/packages/{file}#sha256={hashlib.sha256(wheel).hexdigest()}">{file}</a>'
    return {
        f"/simple/{name}/": ("text/html", f"<!DOCTYPE html><html><body>{link}</body></html>".encode()),
        f"/packages/{file}": ("application/zip", wheel),
    }


def _registry(name):
    manifest = {"name": name, "version": "1.0.0", "bin": {name: "main.js"}}
    files = {
        "package.json": json.dumps(manifest),
        "main.js": f"#!/usr/bin/env node\nconsole.log('hello from {name}');\n",
    }
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    tarball, path = packed.getvalue(), f"/{name}/-/{name}-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    version = {**manifest, "dist": {"tarball": f"https://{NPM}{path}", "integrity": f"sha512-{digest}"}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return {
        f"/{name}": ("application/json", json.dumps(listing).encode()),
        path: ("application/gzip", tarball),
    }


def _archive(folder, name):
    control = (
        f"Package: {name}\nVersion: 1.0\nArchitecture: all\nMaintainer: a <a@example.test>\nDescription: a\n"
    )
    for path, text in [
        ("DEBIAN/control", control),
        (f"usr/bin/{name}", f"#!/bin/sh\necho hello from {name}\n"),
    ]:
        file = folder / name / path
        file.parent.mkdir(parents=True)
        file.write_text(text)
        for each in (file, file.parent):
            each.chmod(0o755)
    _run(folder, "dpkg-deb", "--root-owner-group", "-Zgzip", "--build", name)
    deb = (folder / f"{name}.deb").read_bytes()
    packages = f"{control}Filename: {name}.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
    release = (
        "Date: Thu, 01 Jan 2015 00:00:00 UTC\nSHA256:\n"
        f" {hashlib.sha256(packages.encode()).hexdigest()} {len(packages)} Packages\n"
    )
    files = {f"{name}.deb": deb, "Packages": packages.encode(), "Release": release.encode()}
    return {f"/debian/{path}": ("application/octet-stream", data) for path, data in files.items()}


def make_mirrors(folder):
    """Each host's files, as (type, bytes) by path. Every package has a program of its own name."""
    return {
        PYPI: _index("pyhello"),
        EXTRA_PYPI: _index("pyextra"),
        NPM: _registry("jshello"),
        APT: _archive(folder, "debhello"),
    }


def make_repository(folder):
    (folder / "work").mkdir()
    (folder / "work/README").write_text("hello from git\n")
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.test"]
    _run(folder / "work", "git", "init", "--initial-branch=main")
    _run(folder / "work", "git", "add", "README")
    _run(folder / "work", "git", *identity, "commit", "--message=Begin")
    _run(folder, "git", "clone", "--bare", "--config=http.receivepack=true", "work", "git/project")
