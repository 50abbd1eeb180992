import assert from "node:assert/strict";

import { AuthenticationError, InvalidArgumentError, NotFoundError, TimeoutError } from "e2b";

import { output, sandboxTest, untilExists, waitFor } from "./harness.mjs";

const countSleeps = async (sandbox) => Number(await output(sandbox, "pgrep --count --exact sleep || true"));

function waitForSleeps(sandbox, count) {
  return waitFor(async () => (await countSleeps(sandbox)) === count, `${count} sleeps`);
}

sandboxTest("output is exact and comes before the exit", async (sandbox) => {
  assert.equal((await sandbox.commands.run("printf hello")).stdout, "hello");
  const expected = Array.from({ length: 100_000 }, (_, at) => `${at + 1}\n`).join("");
  for (let round = 0; round < 50; round++) {
    const { stdout, stderr } = await sandbox.commands.run("seq 100000; seq 100000 >&2");
    assert.ok(
      stdout === expected && stderr === expected,
      `round ${round}: ${stdout.length}, ${stderr.length}`,
    );
  }
});

sandboxTest("output arrives while the command runs", async (sandbox) => {
  const pieces = [];
  const onStdout = (piece) => pieces.push(piece) === 1 && sandbox.files.write("go", "");
  await sandbox.commands.run(`printf one; ${untilExists("go")}; printf two`, { onStdout });
  assert.deepEqual(pieces, ["one", "two"]);
});

sandboxTest("failures carry their code and cause", async (sandbox) => {
  const failure = { exitCode: 3, stderr: "oops\n", error: "exit status 3" };
  await assert.rejects(sandbox.commands.run("echo oops >&2; exit 3"), failure);
  await assert.rejects(sandbox.commands.run("no-such-program"), { exitCode: 127 });
  await assert.rejects(sandbox.commands.run("true", { cwd: "/absent" }), InvalidArgumentError);
  await assert.rejects(sandbox.commands.run("true", { user: "stranger" }), AuthenticationError);
  await assert.rejects(sandbox.commands.connect(99999), NotFoundError);
});

sandboxTest("a command has its user, folder and variables", async (sandbox) => {
  const options = { user: "root", cwd: "/tmp", envs: { A: "é 🐇" } };
  assert.equal(await output(sandbox, "echo $(id -un) $PWD $A", options), "root /tmp é 🐇");
});

sandboxTest("a background child lives on", async (sandbox) => {
  assert.equal(await output(sandbox, "sleep 600 & echo hi"), "hi");
  await waitForSleeps(sandbox, 1);
});

sandboxTest("a kill and a timeout end the whole group", async (sandbox) => {
  const command = "sleep 901 & sleep 902 & wait";
  const handle = await sandbox.commands.run(command, { background: true });
  await waitForSleeps(sandbox, 2);
  assert.equal(await handle.kill(), true);
  await assert.rejects(handle.wait(), { exitCode: -1, error: "signal: killed" });
  await waitForSleeps(sandbox, 0);
  assert.equal(await handle.kill(), false);

  // A timeout that comes before both sleeps were seen proves nothing.
  for (let timeoutMs = 3000, wereSeen = false; !wereSeen; timeoutMs *= 2) {
    let isOver = false;
    const run = sandbox.commands.run(command, { timeoutMs }).finally(() => (isOver = true));
    const timedOut = assert.rejects(run, TimeoutError);
    await waitFor(async () => (wereSeen = (await countSleeps(sandbox)) === 2) || isOver, "2 sleeps");
    await timedOut;
    await waitForSleeps(sandbox, 0);
  }
});

sandboxTest("stdin is empty unless asked for", async (sandbox) => {
  assert.equal(await output(sandbox, "cat"), "");
  const handle = await sandbox.commands.run("od -An -tx1", { background: true, stdin: true });
  await sandbox.commands.sendStdin(handle.pid, new Uint8Array([0, 255]));
  await sandbox.commands.sendStdin(handle.pid, "\n");
  await sandbox.commands.closeStdin(handle.pid);
  assert.equal((await handle.wait()).stdout.trim(), "00 ff 0a");
});

sandboxTest("streamed input is applied as it arrives", async (sandbox) => {
  const handle = await sandbox.commands.run("read line; echo $line; wc -c", {
    background: true,
    stdin: true,
  });
  const input = sandbox.commands.streamInput(handle.pid);
  await input.send("first\n");
  await waitFor(() => handle.stdout === "first\n", "the first line");
  for (let count = 0; count < 100; count++) await input.send(new Uint8Array(100_000));
  await input.close();
  await sandbox.commands.closeStdin(handle.pid);
  assert.equal((await handle.wait()).stdout, "first\n10000000\n");
});

sandboxTest("streamed input to an unknown process is an error", async (sandbox) => {
  const input = sandbox.commands.streamInput(99999);
  await assert.rejects(
    input.send("lost").then(() => input.close()),
    NotFoundError,
  );
});

sandboxTest("a command outlives its client", async (sandbox) => {
  const first = await sandbox.commands.run(`${untilExists("go")}; echo late`, { background: true });
  await first.disconnect();
  const [listed] = await sandbox.commands.list();
  assert.deepEqual([listed.pid, listed.cmd], [first.pid, "/bin/bash"]);
  const second = await sandbox.commands.connect(first.pid);
  await sandbox.files.write("go", "");
  assert.equal((await second.wait()).stdout, "late\n");
});

sandboxTest("a terminal takes input, resizes and exits", async (sandbox) => {
  let screen = "";
  const onData = (bytes) => (screen += Buffer.from(bytes));
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size\n"));
  await waitFor(() => screen.includes("24 80"), "the first size");

  await sandbox.pty.resize(terminal.pid, { cols: 132, rows: 50 });
  const input = sandbox.pty.streamInput(terminal.pid);
  await input.send("stty size\n");
  await waitFor(() => screen.includes("50 132"), "the second size");
  await input.close();

  await sandbox.pty.sendInput(terminal.pid, Buffer.from("exit 4\n"));
  await assert.rejects(terminal.wait(), { exitCode: 4 });
});
