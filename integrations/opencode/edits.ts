// What OpenCode's edit and apply_patch do to a text. Lines that they do not touch keep their bytes.

export interface Hunk {
  /** Lines to find first, each after the one before. */
  anchors: string[];
  /** Each starts with " ", "-" or "+". */
  lines: string[];
  isAtEnd: boolean;
}

export interface FilePatch {
  action: "Add" | "Delete" | "Update";
  path: string;
  movedTo?: string;
  hunks: Hunk[];
}

/** Models write line feeds, whatever the file has. */
export function replaceText(text: string, before: string, after: string, everywhere: boolean): string {
  const escaped = before.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\r?\n/g, "\\r?\\n");
  const pattern = new RegExp(escaped, "g");
  const count = before ? (text.match(pattern)?.length ?? 0) : 0;

  if (count === 0) throw new Error("oldString is not in the file: read the file, and copy the text exactly");
  if (count > 1 && !everywhere)
    throw new Error(
      `oldString is in the file ${String(count)} times: add lines around it, or set replaceAll`,
    );
  return text.replace(pattern, () => after.replace(/\r?\n/g, lineEndOf(text)));
}

function lineEndOf(text: string): string {
  return /\r?\n/.exec(text)?.[0] ?? "\n";
}

function addLine(file: FilePatch, line: string): void {
  const last = file.hunks.at(-1);
  const hunk =
    last && !(line.startsWith("@@") && last.lines.length > 0)
      ? last
      : { anchors: [], lines: [], isAtEnd: false };

  if (hunk !== last) file.hunks.push(hunk);
  if (line.startsWith("@@")) hunk.anchors.push(...[line.slice(2).trim()].filter(Boolean));
  else if (line === "*** End of File") hunk.isAtEnd = true;
  else if (/^([ +-]|$)/.test(line)) hunk.lines.push(line || " ");
  else throw new Error(`a line of the patch starts with none of " ", "+", "-" and "@@": ${line}`);
}

export function parsePatch(patch: string): FilePatch[] {
  const body = /^\*\*\* Begin Patch\n(.*?)\n+\*\*\* End Patch\s*$/ms.exec(
    patch.replaceAll("\r\n", "\n"),
  )?.[1];
  const files: FilePatch[] = [];

  if (body === undefined)
    throw new Error('a patch lies between the lines "*** Begin Patch" and "*** End Patch"');
  for (const line of body.replace(/\n+(?=\*\*\* )/g, "\n").split("\n")) {
    const [, action, path] = /^\*\*\* (Add|Delete|Update) File: *(.+)/.exec(line) ?? [];
    const movedTo = /^\*\*\* Move to: *(.+)/.exec(line)?.[1];
    const file = files.at(-1);

    if (path) files.push({ action: action as FilePatch["action"], path: path.trim(), hunks: [] });
    else if (!file)
      throw new Error('a patch starts with "*** Add File:", "*** Update File:" or "*** Delete File:"');
    else if (movedTo) file.movedTo = movedTo.trim();
    else addLine(file, line);
  }
  return files;
}

/** An exact match wins over an earlier one that differs in the space around its lines. */
function locate(lines: string[], wanted: string[], from: number): number {
  for (const clean of [(line: string) => line.replace(/\r?\n$/, ""), (line: string) => line.trim()]) {
    for (let at = from; at + wanted.length <= lines.length; at++)
      if (wanted.every((line, i) => clean(line) === clean(lines[at + i] ?? ""))) return at;
  }
  throw new Error(`these lines are not in the file, or not in that order:\n${wanted.join("\n")}`);
}

export function applyHunks(text: string, hunks: Hunk[]): string {
  const mark = text.startsWith("\uFEFF") ? "\uFEFF" : "";
  const lineEnd = lineEndOf(text);
  const isUnended = text !== mark && !text.endsWith("\n");
  const lines = (text.slice(mark.length) + (isUnended ? lineEnd : "")).match(/[^\n]*\n/g) ?? ([] as string[]);
  let at = 0;

  for (const hunk of hunks) {
    const old = hunk.lines.filter((line) => !line.startsWith("+")).map((line) => line.slice(1));

    for (const anchor of hunk.anchors) at = locate(lines, [anchor], at) + 1;
    if (hunk.isAtEnd || (old.length === 0 && hunk.anchors.length === 0))
      at = Math.max(at, lines.length - old.length);
    at = locate(lines, old, at);
    for (const line of hunk.lines) {
      if (line.startsWith("-")) lines.splice(at, 1);
      else if (line.startsWith("+")) lines.splice(at++, 0, line.slice(1) + lineEnd);
      else at++;
    }
  }
  return mark + (isUnended ? lines.join("").replace(/\r?\n$/, "") : lines.join(""));
}
