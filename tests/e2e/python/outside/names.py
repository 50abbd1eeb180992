"""A DNS server. A name's last two labels decide where it leads."""

import ipaddress
import itertools
import socketserver
import struct

from .link import LOOPBACK, OWN, PRIVATE, PROXY, SECOND, SIX, WEB

TYPES = {"A": 1, "NS": 2, "CNAME": 5, "SOA": 6, "MX": 15, "TXT": 16, "AAAA": 28, "SRV": 33, "CAA": 257}
NOERROR, NXDOMAIN, REFUSED = 0, 3, 5

ZONES = {
    "example": [WEB],
    "second": [SECOND],
    "six": [SIX],
    "proxy": [PROXY],
    "private": [PRIVATE],
    "own": [OWN],
    "loopback": [LOOPBACK],
    "mapped": [f"::ffff:{LOOPBACK}"],
    "mixed": [LOOPBACK, WEB],
    "untrusted": [WEB],
    "misnamed": [WEB],
}
TARGET = b"\6target\7example\4test\0"
RECORDS = {
    "NS": TARGET,
    "CNAME": TARGET,
    "SOA": TARGET + TARGET + bytes(20),
    "MX": b"\0\12" + TARGET,
    "TXT": b"\5hello",
    "SRV": b"\0\1\0\1\1\273" + TARGET,
    "CAA": b"\0\5issueca.test",
}

_numbers = itertools.count()


def fresh(zone="example"):
    """A name that no cache or record has seen."""
    return f"host{next(_numbers)}x.{zone}.test"


def addresses(name):
    labels = name.lower().split(".")
    return ZONES.get(labels[-2], []) if labels[-1] == "test" and len(labels) > 1 else []


class Resolver(socketserver.BaseRequestHandler):
    def handle(self):
        query, socket = self.request
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode("latin-1"))
            at += 1 + size
        name, number = ".".join(labels).lower(), int.from_bytes(query[at + 1 : at + 3])
        kind = next((kind for kind in TYPES if TYPES[kind] == number), number)
        self.server.world.queries.append((name, kind))

        found = [ipaddress.ip_address(each) for each in self.server.world.moved.get(name) or addresses(name)]
        records = [each.packed for each in found if kind == ("A" if each.version == 4 else "AAAA")]
        if found and kind in RECORDS:
            records = [RECORDS[kind]]
        head = query[:2] + struct.pack(
            ">5H", 0x8180 | (NOERROR if found else NXDOMAIN), 1, len(records), 0, 0
        )
        answers = (struct.pack(">3HIH", 0xC00C, number, 1, 0, len(data)) + data for data in records)
        socket.sendto(head + query[12 : at + 5] + b"".join(answers), self.client_address)
