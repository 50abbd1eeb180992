import assert from "node:assert/strict";

import { Sandbox, Volume } from "e2b";

import { output, sandboxTest } from "./harness.mjs";

// Node has threads, epoll and pipes of its own, which all have to come back.
const COUNTER = `
let count = 0;
require("http").createServer((_, reply) => reply.end(String(++count))).listen(8000, "127.0.0.1");
`;

async function startCounter(sandbox) {
  await sandbox.files.write("counter.js", COUNTER);
  await sandbox.commands.run("node counter.js >/dev/null 2>&1 &");
  await sandbox.commands.run("until ss -Hltn 'sport = :8000' | grep -q .; do sleep 0.02; done");
}

const count = (sandbox) => output(sandbox, "curl --silent 127.0.0.1:8000");

sandboxTest("forks carry on from the source's memory, each by itself", async (sandbox) => {
  await startCounter(sandbox);
  assert.equal(await count(sandbox), "1");
  const family = [sandbox, ...(await sandbox.fork({ count: 2, timeoutMs: 60_000 }))];
  assert.equal(new Set(family.map((member) => member.sandboxId)).size, 3);
  for (const member of family) assert.equal(await count(member), "2");
});

sandboxTest("a snapshot is made, listed, used and deleted", async (sandbox) => {
  await startCounter(sandbox);
  assert.equal(await count(sandbox), "1");
  const { snapshotId } = await sandbox.createSnapshot({ name: "counting" });
  assert.equal(await count(sandbox), "2");
  const listed = await sandbox.listSnapshots().nextItems();
  assert.deepEqual(listed.map((each) => each.snapshotId), [snapshotId]);

  const child = await Sandbox.create(snapshotId);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), false);
  assert.equal(await count(child), "2");
});

sandboxTest("a volume is written from outside and from inside", async () => {
  const volume = await Volume.create("shared");
  await volume.makeDir("/a/b", { force: true });
  await volume.writeFile("/a/b/note", "outside\n");
  const sandbox = await Sandbox.create({ volumeMounts: { "/data": volume } });
  await sandbox.commands.run("echo inside >>/data/a/b/note");
  assert.equal(await volume.readFile("/a/b/note"), "outside\ninside\n");
  assert.deepEqual((await volume.list("/a")).map((entry) => entry.path), ["/a/b"]);
  assert.equal(await volume.exists("/missing"), false);

  await sandbox.kill();
  assert.equal(await Volume.destroy(volume.volumeId), true);
  assert.equal(await Volume.destroy(volume.volumeId), false);
});
