import { randomUUID } from "node:crypto";
import { messageOf } from "../common/cli.ts";
import type { Sandbox } from "../common/sandbox.ts";

// Below OpenCode's own limits, at which it would save the output on the host, where the model cannot look.
export const LINES_MAX = 1900;
export const BYTES_MAX = 48_000;
const DEFAULT_TIMEOUT_MS = 120_000;

export interface Command {
  command: string;
  workdir?: string;
  timeout?: number;
}

function tailOf(output: Buffer): string {
  return output.subarray(-BYTES_MAX).toString().split("\n").slice(-LINES_MAX).join("\n");
}

/** Resolves to the output for the model. A command that fails is no failure of the tool. */
export async function runBash(sandbox: Sandbox, input: Command, abort: AbortSignal): Promise<string> {
  const timeout = input.timeout ?? DEFAULT_TIMEOUT_MS;
  const deadline = AbortSignal.timeout(timeout);
  const chunks: Buffer[] = [];
  const notes: string[] = [];

  try {
    const status = await sandbox.shell(input.command, {
      cwd: input.workdir,
      signal: AbortSignal.any([abort, deadline]),
      onData: (chunk) => chunks.push(chunk),
    });
    if (status !== 0) notes.push(`[Exit status ${String(status)}]`);
  } catch (error) {
    if (!deadline.aborted && chunks.length === 0) throw error;
    notes.push(
      deadline.aborted ? `[Ended after its timeout of ${String(timeout)} ms]` : `[${messageOf(error)}]`,
    );
  }

  const output = Buffer.concat(chunks);
  const tail = tailOf(output);
  if (tail !== output.toString()) {
    const path = `/tmp/output-${randomUUID()}.log`;
    const saved = await sandbox.upload(path, output).then(() => `All of it is in ${path}`, messageOf);
    notes.push(`[This is the end of the output. ${saved}]`);
  }
  return [tail.trimEnd(), ...notes].filter(Boolean).join("\n") || "(no output)";
}
