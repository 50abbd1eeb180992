import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { get } from "node:http";
import { text } from "node:stream/consumers";

import { AuthenticationError, Sandbox, SandboxNotFoundError, TimeoutError } from "e2b";
import { WebSocket } from "ws";

import { hostTest, output, sandboxTest, server, waitFor } from "./harness.mjs";

// Greets over HTTP. After a WebSocket upgrade, it echoes one short frame.
const GUEST_SERVER = `
const server = require("http").createServer((request, reply) => reply.end("hello " + request.url));
server.on("upgrade", (request, socket) => {
  const key = request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  const accept = require("crypto").createHash("sha1").update(key).digest("base64");
  const head = ["HTTP/1.1 101 OK", "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Accept: " + accept];
  socket.write(head.join("\\r\\n") + "\\r\\n\\r\\n");
  socket.once("data", (frame) => {
    const payload = frame.subarray(6).map((byte, at) => byte ^ frame[2 + (at % 4)]);
    socket.end(Buffer.from([frame[0], payload.length, ...payload]));
  });
});
server.listen(8000, "127.0.0.1");
`;

async function serve(sandbox) {
  await sandbox.files.write("server.js", GUEST_SERVER);
  await sandbox.commands.run("node server.js >/dev/null 2>&1 &");
  await waitFor(() => output(sandbox, "ss -Hltn 'sport = :8000'"), "the guest's server");
}

async function listed(query, options) {
  const paginator = Sandbox.list({ query, ...options });
  const pages = [];
  while (paginator.hasNext) pages.push((await paginator.nextItems()).map((info) => info.sandboxId));
  return pages;
}

sandboxTest("a project is uploaded, built, tested and downloaded", async (sandbox) => {
  await sandbox.files.write([
    { path: "app/main.c", data: '#include <stdio.h>\nint main(void) { puts("ok"); }\n' },
    { path: "app/Makefile", data: "check: main\n\t./main\n" },
  ]);
  let streamed = "";
  await sandbox.commands.run("make --silent check", {
    cwd: "/home/user/app",
    onStdout: (piece) => (streamed += piece),
  });
  const program = await sandbox.files.read("app/main", { format: "bytes" });

  assert.equal(streamed, "ok\n");
  assert.equal(Buffer.from(program.subarray(0, 4)).toString(), "\x7fELF");
  assert.equal(await sandbox.kill(), true);
});

sandboxTest(
  "options are kept and reported",
  async (sandbox) => {
    const info = await Sandbox.getInfo(sandbox.sandboxId);
    assert.deepEqual([info.state, info.memoryMB, info.metadata.owner], ["running", 128, "Zoë"]);
    // The timeout runs from the end of the start, however long that took.
    const runsFrom = info.endAt - 90_000;
    assert.ok(info.startedAt <= runsFrom && runsFrom <= Date.now(), JSON.stringify(info));
    assert.equal(await output(await Sandbox.connect(sandbox.sandboxId), "echo $COLOUR"), "red");
    const sample = await waitFor(async () => (await sandbox.getMetrics()).at(-1), "a sample");
    assert.equal(sample.memTotal, 128 << 20);
  },
  { timeoutMs: 90_000, envs: { COLOUR: "red" }, metadata: { owner: "Zoë", "hutch.memory_mb": "128" } },
);

sandboxTest("a killed sandbox is gone, and its streams are cut", async (sandbox) => {
  const handle = await sandbox.commands.run("sleep 600", { background: true });
  const cut = assert.rejects(handle.wait(), TimeoutError);
  assert.equal(await sandbox.kill(), true);
  await cut;
  assert.equal(await sandbox.kill(), false);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(sandbox.getInfo(), SandboxNotFoundError);
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), SandboxNotFoundError);
  await assert.rejects(sandbox.files.read("/etc/passwd"), TimeoutError);
});

sandboxTest("a deadline can be shortened", async (sandbox) => {
  await sandbox.setTimeout(1000);
  await waitFor(async () => !(await sandbox.isRunning()), "the deadline");
});

sandboxTest("a pause keeps processes", async (sandbox) => {
  await sandbox.commands.run("sleep 600 &");
  assert.equal(await sandbox.pause(), true);
  assert.equal(await sandbox.pause(), false);
  assert.deepEqual(await listed({ state: ["paused"] }), [[sandbox.sandboxId]]);
  assert.equal(await output(await sandbox.connect(), "pgrep --count sleep"), "1");
});

sandboxTest("lists are filtered by awkward metadata, and paged", async () => {
  const metadata = { "a&b =%41": "c+d/é %2541" };
  const ids = [];
  for (let count = 0; count < 3; count++) ids.unshift((await Sandbox.create({ metadata })).sandboxId);
  assert.deepEqual(await listed({ metadata }, { limit: 2 }), [ids.slice(0, 2), ids.slice(2)]);
});

sandboxTest(
  "an idempotency key makes one sandbox",
  async (sandbox) => {
    assert.equal((await Sandbox.create({ idempotencyKey: "once" })).sandboxId, sandbox.sandboxId);
  },
  { idempotencyKey: "once" },
);

sandboxTest("refusals name their cause", async () => {
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${"0".repeat(40)}` }), AuthenticationError);
  await assert.rejects(Sandbox.create("no-such-template"), /no-such-template/);
  await assert.rejects(Sandbox.create({ mcp: { exa: {} } }), /mcp/);
  await assert.rejects(Sandbox.create({ metadata: { "hutch.isolation": "microvm" } }), /microvm/);
  await assert.rejects(Sandbox.create({ network: { allowOut: ["not a host"] } }), /not a host/);
});

sandboxTest("a port is reached by its host name, over HTTP and WebSocket", async (sandbox) => {
  await serve(sandbox);
  const headers = { Host: sandbox.getHost(8000) };
  const [reply] = await once(get(`${server.url}/there`, { headers }), "response");
  assert.equal(await text(reply), "hello /there");

  const socket = new WebSocket(server.url, { headers });
  await once(socket, "open");
  socket.send("ping 🐇");
  assert.equal(String((await once(socket, "message"))[0]), "ping 🐇");
  socket.terminate();
});

sandboxTest(
  "private traffic needs its token",
  async (sandbox) => {
    await serve(sandbox);
    const headers = { "E2b-Sandbox-Id": sandbox.sandboxId, "E2b-Sandbox-Port": "8000" };
    assert.equal((await fetch(server.url, { headers })).status, 403);
    headers["E2b-Traffic-Access-Token"] = sandbox.trafficAccessToken;
    assert.equal(await (await fetch(server.url, { headers })).text(), "hello /");
  },
  { network: { allowPublicTraffic: false } },
);

hostTest("the SDK works over TLS with the exported CA", async (sandbox) => {
  const ca = `${server.stateDir}.pem`;
  writeFileSync(ca, server.hutch("env", "--ca"));
  const url = server.url.replace("http:", "https:");
  const program = `
    import { Sandbox } from "e2b";
    const sandbox = await Sandbox.connect("${sandbox.sandboxId}");
    const handle = await sandbox.commands.run("head -n 1", { background: true, stdin: true });
    const input = sandbox.commands.streamInput(handle.pid);
    await input.send("secure\\n");
    await input.close();
    process.stdout.write((await handle.wait()).stdout);
  `;
  const printed = execFileSync(process.execPath, ["--input-type=module", "--eval", program], {
    cwd: import.meta.dirname,
    env: { ...process.env, E2B_API_URL: url, E2B_SANDBOX_URL: url, NODE_EXTRA_CA_CERTS: ca },
    encoding: "utf8",
    timeout: 60_000,
  });
  assert.equal(printed, "secure\n");
});
