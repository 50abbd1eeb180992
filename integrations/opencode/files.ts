// OpenCode's read, edit and apply_patch, on the sandbox's files.
import type { ToolResult } from "@opencode-ai/plugin";
import { imageType } from "../common/image.ts";
import type { Sandbox } from "../common/sandbox.ts";
import { list } from "../common/search.ts";
import { BYTES_MAX, LINES_MAX } from "./bash.ts";
import { applyHunks, type FilePatch } from "./edits.ts";

const LINE_LENGTH_MAX = 2000;

export async function readText(sandbox: Sandbox, path: string): Promise<string> {
  const content = await sandbox.read(path);
  const text = content.toString();

  if (!content.equals(Buffer.from(text)))
    throw new Error(`${path} is not UTF-8, so an edit would damage it: use bash`);
  return text;
}

function numberLines(text: string, offset: number, limit: number): string {
  const lines = text.replace(/^\uFEFF|\r?\n$/g, "").split(/\r?\n/);
  const shown: string[] = [];
  let size = 0;

  if (offset > lines.length) throw new Error(`the file has only ${String(lines.length)} lines`);
  for (const line of lines.slice(offset - 1, offset - 1 + Math.min(limit, LINES_MAX))) {
    const cut = line.length > LINE_LENGTH_MAX ? `${line.slice(0, LINE_LENGTH_MAX)} [cut]` : line;
    const numbered = `${String(offset + shown.length)}: ${cut}`;

    if ((size += Buffer.byteLength(numbered) + 1) > BYTES_MAX) break;
    shown.push(numbered);
  }
  const next = offset + shown.length;
  if (next <= lines.length)
    shown.push(`[The file has ${String(lines.length)} lines. Go on with offset=${String(next)}]`);
  return shown.join("\n");
}

export async function read(
  sandbox: Sandbox,
  path: string,
  offset = 1,
  limit = LINES_MAX,
): Promise<ToolResult> {
  let content: Buffer;

  try {
    content = await sandbox.read(path);
  } catch (error) {
    // The slash makes it fail for all but a folder.
    await sandbox
      .lines(["ls", "-d", `${sandbox.resolve(path)}/`], 2)
      .catch(() => Promise.reject(error as Error));
    return list(sandbox, { path });
  }

  const mime = imageType(content);
  if (mime) {
    const url = `data:${mime};base64,${content.toString("base64")}`;
    return { output: "The image is attached.", attachments: [{ type: "file", mime, url }] };
  }
  if (content.includes(0)) throw new Error(`${path} is not text: use bash to look into it`);
  return numberLines(content.toString(), Math.max(offset, 1), limit);
}

/** Nothing is written unless every hunk fits. */
export async function applyPatch(sandbox: Sandbox, patches: FilePatch[]): Promise<string> {
  const results = new Map<string, string | null>();
  const moves: [string, string][] = [];

  for (const { action, path, movedTo, hunks } of patches) {
    const file = sandbox.resolve(path);
    const before = action === "Update" ? (results.get(file) ?? (await readText(sandbox, file))) : "";

    results.set(file, action === "Delete" ? null : applyHunks(before, hunks));
    if (movedTo) moves.push([file, sandbox.resolve(movedTo)]);
  }
  for (const [file, text] of results)
    await (text === null ? sandbox.lines(["rm", file], 1) : sandbox.write(file, text));
  for (const move of moves)
    await sandbox.lines(["sh", "-c", 'mkdir -p "${1%/*}/" && mv -T "$0" "$1"', ...move], 1);
  return patches
    .map(({ action, path, movedTo }) => `${action}: ${movedTo ? `${path} -> ${movedTo}` : path}`)
    .join("\n");
}
