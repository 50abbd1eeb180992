// Tools with the names and arguments of OpenCode's own, which they replace.
import { posix } from "node:path";
import type { ToolContext, ToolDefinition, ToolResult } from "@opencode-ai/plugin";
import { z } from "zod";
import { type Sandbox, sandboxFor, WORKSPACE } from "../common/sandbox.ts";
import { find, grep } from "../common/search.ts";
import { runBash } from "./bash.ts";
import { parsePatch, replaceText } from "./edits.ts";
import { applyPatch, read, readText } from "./files.ts";

interface Call {
  sandbox: Sandbox;
  signal: AbortSignal;
  /** OpenCode's permissions, and so its plan mode, hold only for a tool that asks. */
  ask: (permission: string, ...patterns: string[]) => Promise<void>;
  /** A path as those permissions name it. */
  relative: (path: string) => string;
}

function tool<Shape extends z.ZodRawShape>(
  description: string,
  args: Shape,
  work: (input: z.infer<z.ZodObject<Shape>>, call: Call) => Promise<ToolResult>,
): ToolDefinition {
  return {
    description,
    args,
    async execute(input: unknown, context: ToolContext): Promise<ToolResult> {
      const sandbox = await sandboxFor(context.directory);

      return work(z.object(args).parse(input), {
        sandbox,
        signal: context.abort,
        ask: (permission, ...patterns) =>
          context.ask({ permission, patterns, always: patterns, metadata: {} }),
        relative: (path) => posix.relative(WORKSPACE, sandbox.resolve(path)),
      });
    },
  };
}

let lastChange: Promise<unknown> = Promise.resolve();

/** OpenCode runs a model's calls side by side, and two edits of one file would lose one. */
function inTurn<Result>(change: () => Promise<Result>): Promise<Result> {
  const result = lastChange.then(change);

  lastChange = result.catch(() => undefined);
  return result;
}

const filePath = z.string().describe(`Absolute, or relative to ${WORKSPACE}`);
const folder = z.string().optional().describe(`A folder; by default ${WORKSPACE}`);
const count = z.number().int().nonnegative().optional();

export const tools: Record<string, ToolDefinition> = {
  bash: tool(
    "Runs a bash command in the sandbox, and returns its output. Each call has a new shell.",
    {
      command: z.string(),
      workdir: folder,
      timeout: z.number().int().positive().optional().describe("In milliseconds; by default 120000"),
      description: z.string().optional().describe("What the command does, in a few words"),
    },
    async (input, { sandbox, signal, ask }) => {
      await ask("bash", input.command);
      const output = await runBash(sandbox, input, signal);
      // The terminal shows the metadata.
      return { title: input.command, output, metadata: { output } };
    },
  ),
  read: tool(
    "Reads a text file with its lines numbered, shows an image, or lists a folder.",
    { filePath, offset: count.describe("The first line, from 1"), limit: count.describe("How many lines") },
    async (input, { sandbox, ask, relative }) => {
      await ask("read", relative(input.filePath));
      return read(sandbox, input.filePath, input.offset, input.limit);
    },
  ),
  write: tool(
    "Writes a whole file, and makes its folders.",
    { filePath, content: z.string() },
    async (input, { sandbox, ask, relative }) => {
      await ask("edit", relative(input.filePath));
      await inTurn(() => sandbox.write(input.filePath, input.content));
      return `Wrote ${input.filePath}`;
    },
  ),
  edit: tool(
    "Replaces text in a file. oldString must match exactly, without read's line numbers, and once unless replaceAll is set.",
    { filePath, oldString: z.string(), newString: z.string(), replaceAll: z.boolean().optional() },
    async ({ filePath: path, oldString, newString, replaceAll = false }, { sandbox, ask, relative }) => {
      await ask("edit", relative(path));
      await inTurn(async () =>
        sandbox.write(path, replaceText(await readText(sandbox, path), oldString, newString, replaceAll)),
      );
      return `Edited ${path}`;
    },
  ),
  // OpenCode offers GPT models this in place of write and edit.
  apply_patch: tool(
    'Changes files. The patch lies between "*** Begin Patch" and "*** End Patch", and has a section for each file: ' +
      '"*** Add File: PATH" with every line after a "+"; "*** Delete File: PATH"; or "*** Update File: PATH", perhaps ' +
      '"*** Move to: PATH", and hunks. A hunk is "@@", perhaps with a line above it, and lines after " ", "-" or "+".',
    { patchText: z.string() },
    async ({ patchText }, { sandbox, ask, relative }) => {
      const patches = parsePatch(patchText);

      await ask(
        "edit",
        ...patches.flatMap(({ path, movedTo }) => (movedTo ? [path, movedTo] : [path])).map(relative),
      );
      return inTurn(() => applyPatch(sandbox, patches));
    },
  ),
  grep: tool(
    "Searches files for a regular expression, with ripgrep. It leaves out what .gitignore names.",
    {
      pattern: z.string(),
      path: folder,
      include: z.string().optional().describe('A glob, such as "*.{ts,tsx}"'),
    },
    async ({ pattern, path, include }, { sandbox, signal, ask }) => {
      await ask("grep", pattern);
      return grep(sandbox, { pattern, path, glob: include, signal });
    },
  ),
  glob: tool(
    'Lists the files that match a glob, such as "src/**/*.ts".',
    { pattern: z.string(), path: folder },
    async (input, { sandbox, signal, ask }) => {
      await ask("glob", input.pattern);
      return find(sandbox, { ...input, signal });
    },
  ),
};
