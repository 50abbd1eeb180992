"""Shorthands for tests of a fleet."""

import os

from e2b import Sandbox
from teams import SMALL
from travel import accepted


def create_on(fleet, node, **options):
    """Made by that node, and reached through a gateway."""
    made = node.create(**{"metadata": SMALL, **options})
    return Sandbox.connect(made.sandbox_id, **fleet.gateway.options)


def one_on_each(fleet, **options):
    return [create_on(fleet, node, **options) for node in fleet.nodes]


def try_create(member, headers=None, **fields):
    body = {"templateID": "base", "metadata": SMALL, **fields}
    return member.api.post("/v2/sandboxes", json=body, headers=headers)


def pages(members, path, **query):
    """Each page comes from the next of the members."""
    for turn in range(1000):
        reply = members[turn % len(members)].api.get(path, params=query)
        yield accepted(reply)
        if "X-Next-Token" not in reply.headers:
            return
        query["nextToken"] = reply.headers["X-Next-Token"]
    raise AssertionError("the pages do not end")


def fresh_name():
    return f"n{os.urandom(6).hex()}"
