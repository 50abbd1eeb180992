import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { BuildError, Sandbox, Template, waitForPort } from "e2b";

import { output, server } from "./harness.mjs";

const CLI = fileURLToPath(import.meta.resolve("@e2b/cli/dist/index.js"));
const LIMIT = { timeout: 90_000 };

function folderWith(t, files) {
  const folder = mkdtempSync(join(tmpdir(), "hutch-context-"));
  t.after(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

test("a template is built from files, serves at once, and is cached", LIMIT, async (t) => {
  const folder = folderWith(t, { "site/index.html": "hello", "site/a.css": "", "site/deep/b.css": "" });
  symlinkSync("index.html", join(folder, "site/link"));
  const template = Template({ fileContextPath: folder })
    .fromBaseImage()
    .setWorkdir("/site")
    .copy("site", ".")
    .copy("site/**/*.css", "/styles/", { user: "root", mode: 0o700, gzip: false })
    .setEnvs({ WHO: "world" })
    .runCmd('echo " $WHO" >>index.html; echo ran')
    .setStartCmd("python -m http.server --bind 127.0.0.1 8000", waitForPort(8000));
  const lines = [];
  const onBuildLogs = (entry) => lines.push(entry.message);
  await Template.build(template, "site", { cpuCount: 1, memoryMB: 256, onBuildLogs });
  await Template.build(template, "site:again", { onBuildLogs });
  assert.equal(lines.filter((line) => line === "ran").length, 1);

  const sandbox = await Sandbox.create("site");
  assert.equal(await output(sandbox, "curl --silent 127.0.0.1:8000/link"), "hello world");
  const styles = await output(sandbox, "find /styles -type f -printf '%P %u %m\\n' | sort", { user: "root" });
  assert.equal(styles, "a.css root 700\ndeep/b.css root 700");
  assert.equal((await sandbox.getInfo()).memoryMB, 256);
});

test("a failed step is thrown with its number and output", LIMIT, async () => {
  const template = Template().fromTemplate("base").setEnvs({ A: "cheese" }).runCmd("echo no $A; exit 7");
  await assert.rejects(Template.build(template, "broken"), (error) => {
    assert.ok(error instanceof BuildError);
    assert.match(error.message, /step 2 failed.*\nno cheese/);
    return true;
  });
});

test("tags are given, listed and removed", LIMIT, async () => {
  const { buildId, templateId } = await Template.build(Template().fromBaseImage(), "tagged:v1");
  assert.deepEqual(await Template.assignTags("tagged:v1", ["a", "b"]), { buildId, tags: ["a", "b"] });
  await Template.removeTags("tagged", "a");
  assert.deepEqual((await Template.getTags(templateId)).map((each) => each.tag).sort(), ["b", "v1"]);
  assert.deepEqual([await Template.exists("tagged"), await Template.exists("untagged")], [true, false]);
});

test("the e2b program creates, lists, publishes, uses and deletes a template", LIMIT, async (t) => {
  const folder = folderWith(t, { Dockerfile: "FROM e2bdev/base\nCOPY note /note\n", note: "by the CLI" });
  // With no login of the user's to fall back on, and no look for updates.
  const env = { ...process.env, HOME: folder, NO_UPDATE_NOTIFIER: "1", NO_COLOR: "1" };
  const e2b = async (...words) =>
    (await promisify(execFile)(process.execPath, [CLI, ...words], { cwd: folder, env })).stdout;
  // Not through the program, which is slow to start.
  const isPublic = async () => {
    const headers = { "X-API-Key": env.E2B_API_KEY };
    return (await (await fetch(`${server.url}/templates/made`, { headers })).json()).public;
  };

  const start = ["--cmd", "touch /tmp/up", "--ready-cmd", "ls /tmp/up"];
  await e2b("template", "create", "made", "--memory-mb", "256", ...start);
  assert.match(await e2b("template", "list"), /Private .*made .* 256 /);
  await e2b("template", "publish", "made", "--yes");
  assert.equal(await isPublic(), true);
  await e2b("template", "unpublish", "made", "--yes");
  assert.equal(await isPublic(), false);

  const id = (await e2b("sandbox", "create", "made", "--detach")).trim();
  assert.equal(await output(await Sandbox.connect(id), "cat /note /tmp/up"), "by the CLI");
  await e2b("template", "delete", "made", "--yes");
  assert.equal(await Template.exists("made"), false);
});
