import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { CommandExitError, Sandbox, Secret } from "e2b";

// On loopback, since the other test files share this network namespace and expect no route in it.
const ADDRESS = "127.0.0.2";
const [API, OTHER] = ["api.example.test", "other.example.test"];

const folder = mkdtempSync(join(tmpdir(), "hutch-js-network-"));
process.once("exit", () => rmSync(folder, { recursive: true }));

const namesAsked = new Set();
const resolver = createSocket("udp4", (query, { port, address }) => {
  const labels = [];
  let at = 12;
  for (; query[at]; at += query[at] + 1) labels.push(query.toString("latin1", at + 1, at + 1 + query[at]));
  namesAsked.add(labels.join(".").toLowerCase());
  const count = Number(query.readUInt16BE(at + 1) === 1);
  const head = [query[0], query[1], 0x81, 0x80, 0, 1, 0, count, 0, 0, 0, 0];
  const answer = count ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...ADDRESS.split(".").map(Number)] : [];
  resolver.send(Buffer.from([...head, ...query.subarray(12, at + 5), ...answer]), port, address);
});
await once(resolver.bind(0, ADDRESS).unref(), "listening");

const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(folder, name));
const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=test".split(" ");
const names = ["-addext", `subjectAltName=DNS:${API},DNS:${OTHER}`];
execFileSync("openssl", [...request, ...names, "-keyout", key, "-out", cert], { stdio: "pipe" });

const headersSeen = [];
const web = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, ({ headers }, response) => {
  headersSeen.push(headers);
  response.setHeader("Connection", "close").end(`hello ${headers.authorization ?? "stranger"}`);
});
await once(web.listen(443, ADDRESS).unref(), "listening");

// The harness starts HUTCH_BIN as soon as it is imported, so the settings go in through a wrapper.
const settings = [
  `resolver=${ADDRESS}:${resolver.address().port}`,
  `extra_ca=${cert}`,
  `allow_private=${ADDRESS}`,
].map((setting) => `--set 'egress.${setting}'`);
const script = `[ "$1" != serve ] || set -- "$@" ${settings.join(" ")}\nexec '${process.env.HUTCH_BIN}' "$@"`;
process.env.HUTCH_BIN = join(folder, "hutch");
writeFileSync(process.env.HUTCH_BIN, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
const { output, sandboxTest } = await import("./harness.mjs");

const get = (sandbox, host) =>
  output(sandbox, `node -e 'fetch("https://${host}/").then((reply) => reply.text()).then(console.log)'`);

sandboxTest(
  "allowOut opens its names, and the error for another names the cure",
  async (sandbox) => {
    assert.equal(await get(sandbox, API), "hello stranger");
    await assert.rejects(get(sandbox, "denied.example.test"), (error) => {
      assert.ok(error instanceof CommandExitError);
      assert.match(error.message, new RegExp(`hutch allow ${sandbox.sandboxId} denied.example.test`));
      return true;
    });
    assert.deepEqual([...namesAsked], [API]);
  },
  { network: { allowOut: [API] } },
);

sandboxTest(
  "updateNetwork replaces the policy",
  async (sandbox) => {
    await sandbox.updateNetwork({ allowOut: [OTHER] });
    assert.deepEqual((await sandbox.getInfo()).network.allowOut, [OTHER]);
    assert.equal(await get(sandbox, OTHER), "hello stranger");
    await assert.rejects(get(sandbox, API), CommandExitError);
  },
  { network: { allowOut: [API] } },
);

test("a rule sends a secret that the sandbox never sees", { timeout: 90_000 }, async () => {
  await Secret.create("api-key", "first-value");
  const headers = { Authorization: `Bearer ${Secret.fill("api-key")}` };
  const network = { allowOut: [API, OTHER], rules: { [API]: [{ transform: { headers } }] } };
  const sandbox = await Sandbox.create({ network });

  headersSeen.length = 0;
  assert.equal(await get(sandbox, API), "hello Bearer ***********");
  await Secret.update("api-key", "second-value");
  await get(sandbox, API);
  await get(sandbox, OTHER);
  assert.deepEqual(
    headersSeen.map((each) => each.authorization),
    ["Bearer first-value", "Bearer second-value", undefined],
  );
});
