// The `hutch` program, which is all that the integrations run on the host.
import { spawn } from "node:child_process";

export const OUTPUT_SIZE_MAX = 32 * 1024 * 1024;

export interface CallOptions {
  input?: string | Buffer;
  signal?: AbortSignal;
  /** Takes the lines of standard output as they come, in place of the result. */
  onLine?: (line: string) => void;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Resolves to what it printed, or rejects with its last words. */
export function hutch(words: string[], { input, signal, onLine }: CallOptions = {}): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const child = spawn("hutch", words, { signal, killSignal: "SIGKILL" });
    const chunks: Buffer[] = [];
    let size = 0;
    let unfinished = "";
    let complaints = "";

    child.stdout.on("data", (chunk: Buffer) => {
      if (onLine) {
        const lines = (unfinished + chunk.toString()).split("\n");
        unfinished = lines.pop() ?? "";
        lines.forEach(onLine);
      } else if ((size += chunk.length) <= OUTPUT_SIZE_MAX) {
        chunks.push(chunk);
      } else {
        reject(new Error("it is larger than 32 MiB: use a command to take a part of it"));
        child.kill("SIGKILL");
      }
    });
    child.stderr.on("data", (chunk: Buffer) => (complaints = (complaints + chunk.toString()).slice(-4096)));
    child.on("error", (error: NodeJS.ErrnoException) => {
      reject(error.code === "ENOENT" ? new Error("cannot find the program hutch: put it on PATH") : error);
    });
    child.on("close", (status) => {
      const reason = complaints.split("\n").findLast((line) => line.startsWith("hutch: "));
      if (status === 0) resolve(Buffer.concat(chunks));
      else reject(new Error(reason ?? (complaints.trim() || `hutch ended with status ${String(status)}`)));
    });
    // If it has stopped reading, its status says why.
    child.stdin.on("error", () => undefined).end(input);
  });
}

export async function hutchText(...words: string[]): Promise<string> {
  return (await hutch(words)).toString().trimEnd();
}
