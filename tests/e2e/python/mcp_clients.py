"""MCP clients: the official SDK's over either transport, and a bare one for what the SDK will not send."""

import contextlib
import itertools
import json
import re
import subprocess

import httpx2
from harness import HUTCH
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

STATELESS = "2026-07-28"


def as_flags(options):
    return [
        word
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
        for word in (f"--{name}", value)
    ]


@contextlib.asynccontextmanager
async def connect(server, transport, mode="auto", **options):
    if transport == "stdio":
        bridge = StdioServerParameters(command=HUTCH, args=["mcp", *as_flags(options)], env=server.env)
        async with Client(bridge, mode=mode) as client:
            yield client
        return
    url = str(httpx2.URL(f"{server.url}/mcp", params=options))
    headers = {"Authorization": f"Bearer {server.env['E2B_API_KEY']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, verify=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


async def use(client, tool, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result.content[0].text
    return result.content[0].text


def find(pattern, text):
    found = re.search(pattern, text)
    assert found, text
    return found[1]


def job_in(text):
    return find(r'job="(\w+)"', text)


def request(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


def tool_request(tool, id=1, /, **arguments):
    return request("tools/call", {"name": tool, "arguments": arguments}, id)


class Bare:
    """A session over HTTP, by the handshake."""

    def __init__(self, server, key=None, **options):
        self.server, self.ids = server, itertools.count(1000)
        self.options = options if "sandbox" in options else {"template": "base", **options}
        self.headers = {"X-API-Key": key or server.env["E2B_API_KEY"]}
        reply = self.post(request("initialize", {"protocolVersion": "2025-06-18"}))
        assert reply.status_code == 200, reply.text
        if "Mcp-Session-Id" in reply.headers:
            self.headers["Mcp-Session-Id"] = reply.headers["Mcp-Session-Id"]

    def post(self, message, headers=None, **options):
        body = message if isinstance(message, bytes) else json.dumps(message)
        options = {"params": self.options, "headers": self.headers | (headers or {}), **options}
        return self.server.http.post("/mcp", content=body, **options)

    def result(self, tool, **arguments):
        reply = self.post(tool_request(tool, next(self.ids), **arguments))
        assert reply.status_code == 200, reply.text
        return reply.json()["result"]

    def use(self, tool, fails=False, **arguments):
        result = self.result(tool, **arguments)
        assert result["isError"] == fails, result["content"][0]["text"]
        return result["content"][0]["text"]

    def run(self, command, **arguments):
        """What a command that succeeds has printed."""
        text = self.use("run_command", command=command, **arguments)
        assert text.endswith("[exit status 0]\n"), text
        return re.sub(r"^\[(made sandbox|exit status) .*\n", "", text, flags=re.MULTILINE)

    @property
    def sandbox(self):
        return self.run("echo $E2B_SANDBOX_ID").strip()

    def end(self):
        return self.server.http.delete("/mcp", params=self.options, headers=self.headers)


class Bridge:
    """`hutch mcp`, line by line."""

    def __init__(self, server, *flags):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([HUTCH, "mcp", "--template", "base", *flags], env=server.env, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.kill()
        self.process.__exit__(*failure)

    def send(self, message):
        self.process.stdin.write(
            message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
        )
        self.process.stdin.flush()

    def ask(self, message):
        self.send(message)
        return json.loads(self.process.stdout.readline())

    def run(self, command):
        return self.ask(tool_request("run_command", command=command))["result"]["content"][0]["text"]
