"""Teams of a test's own, and reading their audit trails."""

import json
import os

from outside import client
from outside.client import cli as cli
from travel import accepted

SMALL = {"hutch.memory_mb": "64", "hutch.disk_mb": "64", "hutch.cpus": "1"}


def succeed(server, *arguments, **options):
    """Without the final newline, since keys and hashes are passed on."""
    return client.succeed(server, *arguments, **options).strip()


class Team:
    """A new team, with a key that has the scope run."""

    def __init__(self, server):
        self.server, self.name = server, f"team-{os.urandom(4).hex()}"
        self.key = self.new_key()

    def new_key(self, *options):
        return succeed(self.server, "key", "create", "--team", self.name, *options)

    def call(self, method, path, key=None, **options):
        return self.server.http.request(method, path, headers={"X-API-Key": key or self.key}, **options)

    def try_create(self, **fields):
        return self.call("POST", "/v2/sandboxes", json={"templateID": "base", "metadata": SMALL, **fields})

    def create(self, **fields):
        return accepted(self.try_create(**fields))["sandboxID"]

    def limit(self, *options):
        succeed(self.server, "quota", self.name, *options)

    def usage(self):
        (own,) = json.loads(succeed(self.server, "usage", "--json", key=self.key))
        return own

    def clear(self):
        self.limit("--request-rate", "none")
        for listing, path, field in [
            ("/v2/sandboxes", "/sandboxes", "sandboxID"),
            ("/snapshots", "/templates", "snapshotID"),
            ("/templates", "/templates", "templateID"),
            ("/volumes", "/volumes", "volumeID"),
        ]:
            for row in accepted(self.call("GET", listing)):
                accepted(self.call("DELETE", f"{path}/{row[field].replace('/', '%2F')}"))


def events(server, *arguments, **options):
    return [
        json.loads(line) for line in succeed(server, "audit", "--json", *arguments, **options).splitlines()
    ]


def kept_output(server, event):
    chain = {"node": event["node"]} if "node" in event else {}
    return server.api.get(f"/hutch/v1/audit/outputs/{event['seq']}", params=chain).text
