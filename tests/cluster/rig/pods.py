"""Plays the controllers and the kubelet for one pod: its object, status, volumes and arguments."""

import base64
import datetime
import os
import re
import secrets

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Pod:
    def __init__(self, control_plane, workload, node_name, folder):
        """`workload` is a DaemonSet or a Deployment. The pod's volumes go into `folder`."""
        self.control_plane, self.folder = control_plane, folder
        template, self.namespace = workload["spec"]["template"], workload["metadata"]["namespace"]
        self.home = f"/api/v1/namespaces/{self.namespace}"
        metadata = {**template["metadata"], "generateName": workload["metadata"]["name"] + "-"}
        made = control_plane.create(
            f"{self.home}/pods", {"metadata": metadata, "spec": {**template["spec"], "nodeName": node_name}}
        )
        self.name, self.uid, self.spec = made["metadata"]["name"], made["metadata"]["uid"], made["spec"]
        self.path = f"{self.home}/pods/{self.name}"
        (self.container,) = self.spec["containers"]
        self.mounts = {}

    def mount_volumes(self, host_path):
        """Each is a folder, and `mounts` says which. Calling it again renews the token and the Secrets."""
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            volume = volumes[mount["name"]]
            folder = host_path if "hostPath" in volume else self._project(volume)
            self.mounts[mount["mountPath"]] = folder

    def environment(self):
        variables = {
            "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOSTNAME": self.name,
            "KUBERNETES_SERVICE_HOST": self.control_plane.address.ip,
            "KUBERNETES_SERVICE_PORT": str(self.control_plane.port),
        }
        for entry in self.container.get("env", []):
            variables[entry["name"]] = entry["value"] if "value" in entry else self._field(entry["valueFrom"])
        return variables

    def arguments(self):
        """As the kubelet would expand them."""
        variables = self.environment()

        def expand(match):
            return "$" if match[0] == "$$" else variables.get(match[1], match[0])

        return [re.sub(r"\$\$|\$\(([^)]*)\)", expand, argument) for argument in self.container["args"]]

    def arguments_on_host(self):
        """The same for a process that has no root of its own, and so finds its volumes where they are."""
        return self.on_host([*self.arguments(), "--set", f"cluster.service_account={SERVICE_ACCOUNT}"])

    def on_host(self, arguments):
        mounted = re.compile(f"(^|(?<=[= ]))({'|'.join(map(re.escape, self.mounts))})(?=/|$)")
        return [mounted.sub(lambda match: str(self.mounts[match[2]]), argument) for argument in arguments]

    def report(self, ip, ready):
        now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": now}
        status = {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": [condition]}
        self.control_plane.patch(f"{self.path}/status", {"status": status})

    def begin_deletion(self):
        self.control_plane.delete(self.path)

    def finish_deletion(self):
        self.control_plane.delete(self.path, gracePeriodSeconds=0)

    def _field(self, source):
        known = {"spec.nodeName": self.spec["nodeName"], "metadata.namespace": self.namespace}
        return {"metadata.name": self.name, **known}[source["fieldRef"]["fieldPath"]]

    def _files_of(self, source):
        if "serviceAccountToken" in source:
            bound = {
                "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": self.name, "uid": self.uid}
            }
            path = f"{self.home}/serviceaccounts/{self.spec['serviceAccountName']}/token"
            made = self.control_plane.create(path, {"spec": {**bound, "expirationSeconds": 86400}})
            return {source["serviceAccountToken"]["path"]: made["status"]["token"].encode()}
        if "downwardAPI" in source:
            return {item["path"]: self._field(item).encode() for item in source["downwardAPI"]["items"]}
        ((kind, reference),) = source.items()
        name = reference.get("name") or reference["secretName"]
        data = self.control_plane.get(f"{self.home}/{kind.lower()}s/{name}")["data"]
        decode = base64.b64decode if kind == "secret" else str.encode
        items = reference.get("items") or [{"key": key, "path": key} for key in data]
        return {item["path"]: decode(data[item["key"]]) for item in items}

    def _project(self, volume):
        """In the kubelet's layout, where each file is a link through `..data`, which is swapped at once."""
        (kind,) = volume.keys() - {"name"}
        sources = volume[kind]["sources"] if kind == "projected" else [{kind: volume[kind]}]
        folder, generation = self.folder / volume["name"], f"..{secrets.token_hex(4)}"
        (folder / generation).mkdir(parents=True)
        for source in sources:
            for name, content in self._files_of(source).items():
                path = folder / generation / name
                path.write_bytes(content)
                path.chmod(volume[kind]["defaultMode"])
                os.chown(path, 0, self.spec["securityContext"].get("fsGroup", 0))
                if not (folder / name).is_symlink():
                    (folder / name).symlink_to(f"..data/{name}")
        (folder / "..new").symlink_to(generation)
        (folder / "..new").rename(folder / "..data")
        return folder
