"""etcd and kube-apiserver, with RBAC, and helm."""

import base64
import contextlib
import json
import os
import secrets
import ssl
import subprocess
from pathlib import Path

import httpx
from harness import next_port, wait_for

from .network import HubAddress
from .processes import Daemon, run

CHART = Path(__file__).parents[3] / "deploy/chart"
NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [
        {"level": "Metadata", "userGroups": ["system:serviceaccounts"], "omitStages": ["RequestReceived"]}
    ],
}


def tool(name):
    assert os.environ.get("HUTCH_KUBERNETES"), "HUTCH_KUBERNETES is not set: use scripts/test"
    return Path(os.environ["HUTCH_KUBERNETES"]) / "bin" / name


def checked(reply):
    assert reply.is_success, f"{reply.request.method} {reply.url.path}: {reply.status_code} {reply.text}"
    return reply.json()


class ControlPlane:
    """For a `with`. Pods reach it at `address.ip` and `port`; `http` is an administrator's client."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.address, self.port = HubAddress(), next_port()
        self.neighbour = HubAddress()  # For registries and the like, which stay while it is hidden.
        self.ca_path, self.kubeconfig = self.folder / "ca.crt", self.folder / "kubeconfig"
        self._etcd_url = f"http://127.0.0.1:{next_port()}"
        self._etcd = self._server = self.http = None

    def __enter__(self):
        self._write_files()
        peer = f"http://127.0.0.1:{next_port()}"
        etcd = [tool("etcd"), f"--data-dir={self.folder}/etcd", "--unsafe-no-fsync"]
        etcd += [f"--listen-client-urls={self._etcd_url}", f"--advertise-client-urls={self._etcd_url}"]
        etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
        self._etcd = Daemon([*etcd, f"--initial-cluster=default={peer}"], self.folder / "etcd.log")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._etcd.end()
        self.http.close()

    def start(self):
        flags = {
            "etcd-servers": self._etcd_url,
            "secure-port": self.port,
            "advertise-address": self.address.ip,
            "tls-cert-file": self.folder / "tls.crt",
            "tls-private-key-file": self.folder / "tls.key",
            "token-auth-file": self.folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "allow-privileged": "true",
            "service-cluster-ip-range": "10.78.0.0/16",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": self.folder / "tls.crt",
            "service-account-signing-key-file": self.folder / "tls.key",
            "audit-policy-file": self.folder / "audit-policy.json",
            "audit-log-path": self.folder / "audit.log",
            "endpoint-reconciler-type": "none",
            # No controller would take that taint away.
            "disable-admission-plugins": "TaintNodesByCondition",
        }
        command = [tool("kube-apiserver"), *(f"--{name}={value}" for name, value in flags.items())]
        # Collecting garbage less often makes its start cheaper.
        self._server = Daemon(
            command, self.folder / "apiserver.log", environment=os.environ | {"GOGC": "400"}
        )
        wait_for(lambda: self._server.check() and self._is_ready(), "the API server", timeout=120)

    def stop(self):
        """Connections are reset, and new ones refused."""
        self._server.end()

    @contextlib.contextmanager
    def hidden(self):
        """Pods' packets are lost meanwhile, and their connections stay open. The administrator works on."""
        self.address.remove()
        try:
            yield
        finally:
            self.address.add()

    @contextlib.contextmanager
    def expiring_watches(self):
        """Pods hear nothing of what is done meanwhile. Afterwards, going on with a watch is `410 Gone`."""
        with self.hidden():
            yield
            # A new server remembers nothing from before the last write.
            mark = {"metadata": {"generateName": "mark-"}}
            self.create("/api/v1/namespaces/kube-system/configmaps", mark)
            self.stop()
            self.start()

    def get(self, path, **parameters):
        return checked(self.http.get(path, params=parameters))

    def create(self, path, body):
        return checked(self.http.post(path, json=body))

    def patch(self, path, changes):
        headers = {"Content-Type": "application/merge-patch+json"}
        return checked(self.http.patch(path, content=json.dumps(changes), headers=headers))

    def delete(self, path, **parameters):
        return checked(self.http.delete(path, params=parameters))

    def make_namespace(self, name):
        """With what the controllers would put into it."""
        self.create("/api/v1/namespaces", {"metadata": {"name": name}})
        roots = {"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": self.ca_path.read_text()}}
        self.create(f"/api/v1/namespaces/{name}/configmaps", roots)

    def secret(self, namespace, name):
        data = self.get(f"/api/v1/namespaces/{namespace}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def requests(self):
        """What service accounts have asked so far, as the API server's audit events."""
        whole_lines = (self.folder / "audit.log").read_text().split("\n")[:-1]
        return list(map(json.loads, whole_lines))

    def allows(self, user, verb, namespace, group, resource, subresource):
        wanted = {"verb": verb, "namespace": namespace, "group": group, "resource": resource}
        spec = {"user": user, "resourceAttributes": wanted | {"subresource": subresource}}
        review = self.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    def try_helm(self, *arguments, values=None):
        values = values or {}
        values = values | {"registry": {"repository": "registry.test/hutch", **values.get("registry", {})}}
        command = [
            tool("helm"),
            *map(str, arguments),
            *([] if arguments[0] == "uninstall" else ["--values=-"]),
        ]
        # Without a home, its caches would go into the current folder.
        environment = {"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.folder)}
        options = {"capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(command, input=json.dumps(values), env=environment, **options)

    def install(self, namespace, values=None, release="hutch"):
        """Installs or upgrades the chart. Returns what helm printed."""
        done = self.try_helm(
            "upgrade", "--install", release, CHART, f"--namespace={namespace}", values=values
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _is_ready(self):
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def _write_files(self):
        request = ["openssl", "req", "-x509", *NEW_KEY]
        run(*request, "-subj=/CN=kubernetes", "-keyout=ca.key", "-out=ca.crt", cwd=self.folder)
        leaf = ["-subj=/CN=kube-apiserver", "-CA=ca.crt", "-CAkey=ca.key", "-keyout=tls.key", "-out=tls.crt"]
        leaf += [
            f"-addext=subjectAltName=IP:127.0.0.1,IP:{self.address.ip}",
            "-addext=basicConstraints=CA:false",
        ]
        run(*request, *leaf, cwd=self.folder)

        token, url = secrets.token_hex(), f"https://127.0.0.1:{self.port}"
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        (self.folder / "audit-policy.json").write_text(json.dumps(AUDIT_POLICY))
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [
                {"name": "test", "cluster": {"server": url, "certificate-authority": str(self.ca_path)}}
            ],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))
        trust = ssl.create_default_context(cafile=self.ca_path)
        self.http = httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, verify=trust, timeout=60
        )
