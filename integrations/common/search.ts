// Listing and searching, done by the sandbox's own ls and ripgrep. Each result is text for a model.
import type { Sandbox } from "./sandbox.ts";

const TEXT_SIZE_MAX = 40_000;
const RIPGREP = ["rg", "--hidden", "--no-require-git", "--color=never"];
// It must come last, since the last glob that matches decides.
const NOT_GIT = "--glob=!.git";

export interface Search {
  path?: string;
  limit?: number;
  signal?: AbortSignal;
}

export interface Grep extends Search {
  pattern: string;
  glob?: string;
  ignoreCase?: boolean;
  literal?: boolean;
  context?: number;
}

/** Runs in the folder that is searched, so that globs and results start there. */
async function search(
  sandbox: Sandbox,
  words: string[],
  { path = ".", limit = 200, signal }: Search,
): Promise<string> {
  const script = 'if [ -d "$0" ]; then cd "$0" && exec "$@" .; else exec "$@" "$0"; fi';
  const most = Math.max(1, Math.floor(limit));
  const lines = await sandbox.lines(["sh", "-c", script, sandbox.resolve(path), ...words], most + 1, {
    signal,
  });
  const text = lines.slice(0, most).join("\n").replace(/^\.\//gm, "");

  if (lines.length <= most && text.length <= TEXT_SIZE_MAX) return text;
  return `${text.slice(0, TEXT_SIZE_MAX)}\n\n[There is more. Narrow the search.]`;
}

export async function grep(sandbox: Sandbox, options: Grep): Promise<string> {
  const words = [
    ...RIPGREP,
    "--line-number",
    "--with-filename",
    "--max-columns=500",
    "--max-columns-preview",
  ];

  if (options.ignoreCase) words.push("--ignore-case");
  if (options.literal) words.push("--fixed-strings");
  if (options.context) words.push(`--context=${String(options.context)}`);
  if (options.glob) words.push(`--glob=${options.glob.replace(/^\.\//, "")}`);
  return (
    (await search(sandbox, [...words, NOT_GIT, "--regexp", options.pattern], options)) || "No matches found"
  );
}

export async function find(sandbox: Sandbox, options: Search & { pattern: string }): Promise<string> {
  const words = [
    ...RIPGREP,
    "--files",
    "--sort=path",
    `--glob=${options.pattern.replace(/^\.\//, "")}`,
    NOT_GIT,
  ];

  return (await search(sandbox, words, options)) || "No files found";
}

export async function list(sandbox: Sandbox, options: Search): Promise<string> {
  return (
    (await search(sandbox, ["ls", "-1Ap"], { ...options, limit: options.limit ?? 500 })) ||
    "(empty directory)"
  );
}
