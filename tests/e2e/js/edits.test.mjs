// The edits of integrations/opencode, which need no server.
import assert from "node:assert/strict";
import { test } from "node:test";
import { applyHunks, parsePatch, replaceText } from "../../../integrations/opencode/edits.ts";

function patched(text, ...lines) {
  const [{ hunks }] = parsePatch(
    ["*** Begin Patch", "*** Update File: a", ...lines, "*** End Patch"].join("\n"),
  );
  return applyHunks(text, hunks);
}

test("an edit takes its texts literally, and keeps the file's line ends", () => {
  assert.equal(replaceText("\uFEFFa.*\r\nb\r\nab", "a.*\nb", "$&\nc", false), "\uFEFF$&\r\nc\r\nab");
  assert.equal(replaceText("a a", "a", "b", true), "b b");
  assert.throws(() => replaceText("a a", "a", "b", false), /2 times/);
  assert.throws(() => replaceText("a", "b", "c", true), /not in the file/);
  assert.throws(() => replaceText("a", "", "c", true), /not in the file/);
});

test("a hunk is placed by its anchors, by the end of the file, and exactly before loosely", () => {
  assert.equal(patched("f\nx\ng\nx\n", "@@ g", "-x", "+y"), "f\nx\ng\ny\n");
  assert.equal(patched("x\nx\n", "@@", "-x", "+y", "*** End of File"), "x\ny\n");
  assert.equal(patched("  x\nx\n", "-x"), "  x\n");
  assert.equal(patched("  x\ny\n", " x", "-y"), "  x\n");
  assert.equal(patched("x\n", "+y"), "x\ny\n");
});

test("a patch that is malformed or does not fit says why", () => {
  assert.throws(() => parsePatch("--- a\n+++ b"), /Begin Patch/);
  assert.throws(() => parsePatch("*** Begin Patch\n+x\n*** End Patch"), /starts with "\*\*\* Add/);
  assert.throws(() => patched("x\n", "x"), /starts with none/);
  assert.throws(() => patched("x\ny\n", "@@", "-y", "@@", "-x"), /not in that order/);
});

test("a patch makes the new text of the old, however the file was saved", () => {
  let seed = 1;
  const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;

  for (let round = 0; round < 300; round++) {
    const lines = [" first", " second"];
    for (let i = below(12); i > 0; i--) lines.push(`${" +-"[below(3)]}${["", "  ", "é $1"][below(3)]}${i}`);
    const [mark, end, isEnded] = [["", "\uFEFF"][below(2)], ["\n", "\r\n"][below(2)], below(2)];
    const saved = (without) =>
      mark +
      lines.flatMap((line) => (line[0] === without ? [] : [line.slice(1)])).join(end) +
      (isEnded ? end : "");

    assert.equal(patched(saved("+"), "@@", ...lines), saved("-"));
  }
});
