// Starts a real server for one test file, and points the SDK at it.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";

import { Sandbox } from "e2b";

// With HUTCH_GATEWAY it starts none: E2B_* name a fleet, whose hosts a test cannot look at.
const { HUTCH_BIN, HUTCH_SHARED, HUTCH_GATEWAY } = process.env;

const stateFolder = (...words) =>
  execFileSync(join(import.meta.dirname, "../state-folder"), words, { encoding: "utf8" }).trim();

// The timeout only turns a hang into a failure.
export async function waitFor(condition, what, timeoutMs = 30_000) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const value = await condition();
    if (value) return value;
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
    await sleep(25);
  }
}

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

export const server = {
  url: "",
  hutch: (...words) =>
    execFileSync(HUTCH_BIN, [...words, "--state-dir", server.stateDir], { encoding: "utf8" }),
};

let folder, child, exited, hasRecipes;

// Called at the top of a file, it gives that file's server code-interpreter-v1 and desktop.
export function recipeServer() {
  assert.ok(!folder, "recipeServer() must come before any test or await");
  hasRecipes = true;
  return server;
}

before(async () => {
  if (HUTCH_GATEWAY) {
    server.url = process.env.E2B_API_URL;
    return;
  }
  // This hook begins at once, before the top of the importing file has run.
  await nextTurn();
  assert.ok(HUTCH_BIN && HUTCH_SHARED, "HUTCH_BIN or HUTCH_SHARED is not set: use scripts/test");
  const routes = readFileSync("/proc/net/route", "utf8").split("\n").filter(Boolean).slice(1);
  assert.deepEqual(routes, [], "these tests need a network namespace with no way out: use scripts/test");

  folder = mkdtempSync(join(tmpdir(), "hutch-js-"));
  server.stateDir = join(folder, "state");
  if (hasRecipes) stateFolder("copy-recipes", server.stateDir);
  else stateFolder("copy", stateFolder("pristine"), server.stateDir);
  server.port = await freePort();
  server.url = `http://127.0.0.1:${server.port}`;
  const place = ["--listen", `127.0.0.1:${server.port}`, "--state-dir", server.stateDir];
  const settings = ["--set", "storage.headroom=512M"];
  child = spawn(HUTCH_BIN, ["serve", "--ephemeral", ...place, ...settings], { stdio: "pipe" });
  exited = once(child, "exit");
  // A run that ends abruptly must not leave the server behind.
  process.once("exit", () => child.kill());

  let log = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log += text));
  const isReady = async () => {
    assert.equal(child.exitCode ?? child.signalCode, null, `the server exited:\n${log}`);
    return (await fetch(`${server.url}/health`).catch(() => null))?.ok;
  };
  await waitFor(isReady, "the server to be ready", 120_000);

  for (const [, name, value] of server.hutch("env").matchAll(/^export (\w+)='?([^'\n]*)'?$/gm)) {
    process.env[name] = value;
  }
  assert.equal(process.env.E2B_API_URL, server.url);
});

after(async () => {
  if (!child) return;
  child.kill();
  const [status] = await exited;
  stateFolder("remove", server.stateDir);
  rmSync(folder, { recursive: true });
  assert.equal(status, 0);
});

// A test that is given a fresh sandbox. All sandboxes end with the server.
export function sandboxTest(name, body, options = {}) {
  test(name, { timeout: 90_000 }, async () => body(await Sandbox.create(options)));
}

// The same for one that uses the server's state folder.
export const hostTest = HUTCH_GATEWAY ? () => {} : sandboxTest;

export async function output(sandbox, command, options) {
  return (await sandbox.commands.run(command, options)).stdout.trim();
}

// Shell text that waits until the test makes a file.
export const untilExists = (path) => `until [ -e ${path} ]; do sleep 0.02; done`;
