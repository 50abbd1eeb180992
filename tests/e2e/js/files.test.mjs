import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";

import { FileNotFoundError, InvalidArgumentError, NotEnoughSpaceError } from "e2b";

import { output, sandboxTest, waitFor } from "./harness.mjs";

const digest = (data) => createHash("sha256").update(data).digest("hex");

for (const size of [0, 19_000, 100_000_000]) {
  sandboxTest(`an upload of ${size} bytes is whole`, async (sandbox) => {
    const data = randomBytes(size);
    await sandbox.files.write("data", new Blob([data]));
    assert.equal(await output(sandbox, "sha256sum data"), `${digest(data)}  data`);
    assert.equal(digest(await sandbox.files.read("data", { format: "bytes" })), digest(data));
  });
}

for (const gzip of [false, true]) {
  sandboxTest(`files stream both ways, ${gzip ? "with" : "without"} gzip`, async (sandbox) => {
    const data = randomBytes(5_000_001);
    await sandbox.files.write("data", new Blob([data]).stream(), { gzip });
    const stream = await sandbox.files.read("data", { format: "stream", gzip });
    assert.equal(digest(await buffer(stream)), digest(data));
  });
}

sandboxTest("odd names round-trip, one by one and in one request", async (sandbox) => {
  const names = ["100%", "a b+c", "a&b=c;d", "back\\slash", "line\nbreak", 'say "hi"', "two\\\\slashes", "日本 🐇"];
  const file = (folder, name) => ({ path: `/tmp/${folder}/${name}`, data: name });
  await sandbox.files.write(names.map((name) => file("together", name)));
  for (const { path, data } of names.map((name) => file("apart", name)))
    await sandbox.files.write(path, data);

  for (const folder of ["/tmp/together", "/tmp/apart"]) {
    const entries = await sandbox.files.list(folder);
    assert.deepEqual(
      entries.map((entry) => entry.name),
      names,
    );
    for (const { name, path } of entries) assert.equal(await sandbox.files.read(path), name);
  }
});

sandboxTest("folders are made, listed, renamed and removed", async (sandbox) => {
  assert.equal(await sandbox.files.makeDir("a/b"), true);
  assert.equal(await sandbox.files.makeDir("a/b"), false);
  await sandbox.files.write("a/b/file", "hello", { metadata: { colour: "red" } });
  await sandbox.commands.run("ln -s nowhere a/broken; mkfifo a/fifo");
  assert.equal((await sandbox.files.rename("a", "c")).path, "/home/user/c");

  const entries = await sandbox.files.list("c", { depth: 2 });
  assert.deepEqual(
    entries.map((entry) => entry.name),
    ["b", "file", "broken", "fifo"],
  );
  const { type, size, mode, owner, metadata, modifiedTime } = await sandbox.files.getInfo("c/b/file");
  assert.deepEqual([type, size, mode, owner, metadata], ["file", 5, 0o644, "user", { colour: "red" }]);
  assert.equal(Math.floor(modifiedTime / 1000), Number(await output(sandbox, "stat -c %Y c/b/file")));

  await sandbox.files.remove("c");
  assert.equal(await sandbox.files.exists("c"), false);
});

sandboxTest(
  "errors have the types that callers catch",
  async (sandbox) => {
    await assert.rejects(sandbox.files.read("absent"), FileNotFoundError);
    await assert.rejects(sandbox.files.getInfo("absent"), FileNotFoundError);
    await assert.rejects(sandbox.files.read("/tmp"), InvalidArgumentError);
    await assert.rejects(sandbox.files.write("big", new Blob([randomBytes(80 << 20)])), NotEnoughSpaceError);
  },
  { metadata: { "hutch.disk_mb": "32" } },
);

sandboxTest("signed URLs work with plain fetch", async (sandbox) => {
  const path = "/tmp/a b+é.txt";
  const body = new FormData();
  body.append("file", new Blob(["signed"]));
  assert.equal((await fetch(await sandbox.uploadUrl(path), { method: "POST", body })).status, 200);
  const url = await sandbox.downloadUrl(path, { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(url)).text(), "signed");
  assert.equal((await fetch(url.replace(".txt", ".log"))).status, 401);
});

sandboxTest("a watch streams events", async (sandbox) => {
  await sandbox.files.makeDir("watched/below");
  const events = [];
  const onEvent = ({ type, name }) => events.push(`${type} ${name}`);
  const watch = await sandbox.files.watchDir("watched", onEvent, { recursive: true });
  await sandbox.commands.run("cd watched/below; echo x >a; rm a");
  await waitFor(() => events.includes("remove below/a"), "the removal");
  await watch.stop();
  assert.deepEqual(events, ["create below/a", "write below/a", "remove below/a"]);
  await assert.rejects(sandbox.files.watchDir("absent", onEvent), FileNotFoundError);
});
