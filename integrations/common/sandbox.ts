// The sandbox that stands in for this machine, with the project at /workspace.
import { type ChildProcess, spawn } from "node:child_process";
import { posix } from "node:path";
import { hutch, hutchText, messageOf, OUTPUT_SIZE_MAX } from "./cli.ts";

export const WORKSPACE = "/workspace";
const LIFETIME = "12h";
const DEFAULT_OPTIONS = [
  "--template",
  "agent-base",
  "--metadata",
  "hutch.checkpoints=20",
  "--timeout",
  LIFETIME,
];

interface Listed {
  id: string;
  state: string;
  templateID: string;
  isolation: string;
}

type Event =
  | { type: "start"; id: string; pid: number }
  | { type: "stdout" | "stderr"; data: string }
  | { type: "end"; status: number; reason: string }
  | { type: "workspace" };

export interface RunOptions {
  cwd?: string;
  signal?: AbortSignal;
  /** `stop` ends the command early, which then counts as a success. */
  onData: (chunk: Buffer, stream: "stdout" | "stderr", stop: () => void) => void;
}

async function create(project: string): Promise<string> {
  const options = process.env.HUTCH_RUN_OPTIONS?.match(/\S+/g) ?? [];
  let id = "";

  await hutch(
    ["run", ...DEFAULT_OPTIONS, ...options, "--workspace", project, "--keep", "--json", "--", "true"],
    {
      onLine(line) {
        const event = JSON.parse(line) as Event;
        if (event.type === "start") id = event.id;
      },
    },
  );
  return id;
}

async function describe(id: string): Promise<Listed> {
  const found = (JSON.parse(await hutchText("ls", "--json")) as Listed[]).find((each) => each.id === id);
  if (!found) throw new Error(`the sandbox ${id} does not exist: "hutch ls" lists those that do`);
  return found;
}

// Held, since collecting one would close its pipe.
const guards: ChildProcess[] = [];

/** The pipe closes however this process ends, so even a killed agent leaves nothing running. */
function pauseAtExit(id: string): void {
  const guard = spawn("/bin/sh", ["-c", 'read -r _; exec hutch pause --files-only "$0"', id], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  guard.unref();
  (guard.stdin as typeof guard.stdin & { unref?: () => void }).unref?.();
  guards.push(guard);
}

export class Sandbox {
  readonly id: string;
  readonly tier: string;
  readonly project: string;

  private constructor(listed: Listed, project: string) {
    this.id = listed.id;
    this.tier = listed.isolation;
    this.project = project;
  }

  static async open(project: string): Promise<Sandbox> {
    const listed = await describe(process.env.HUTCH_SANDBOX || (await create(project)));

    if (listed.state === "paused") await hutch(["resume", "--timeout", LIFETIME, "--", listed.id]);
    pauseAtExit(listed.id);
    return new Sandbox(listed, project);
  }

  describe(): Promise<Listed> {
    return describe(this.id);
  }

  /** Models also name the project by its path on the host, which they see in their instructions. */
  resolve(path: string): string {
    const absolute = posix.resolve(WORKSPACE, path);
    const isWithin = (folder: string): boolean => `${absolute}/`.startsWith(`${folder}/`);

    return isWithin(this.project) && !isWithin(WORKSPACE)
      ? WORKSPACE + absolute.slice(this.project.length)
      : absolute;
  }

  /** Resolves to the command's exit status. It gets no variable of the host's, and an empty standard input. */
  async run(words: string[], { cwd = WORKSPACE, signal, onData }: RunOptions): Promise<number> {
    const stopped = new AbortController();
    const seen: { pid?: number; status?: number; size: number } = { size: 0 };
    const ended = AbortSignal.any(signal ? [signal, stopped.signal] : [stopped.signal]);
    const stop = (): void => {
      seen.status ??= 0;
      stopped.abort();
    };
    const onLine = (line: string): void => {
      if (ended.aborted) return;
      const event = JSON.parse(line) as Event;

      if (event.type === "start") seen.pid = event.pid;
      if (event.type === "end") seen.status = event.status;
      if (event.type !== "stdout" && event.type !== "stderr") return;
      const chunk = Buffer.from(event.data, "base64");
      if ((seen.size += chunk.length) <= OUTPUT_SIZE_MAX) onData(chunk, event.type, stop);
      else stopped.abort(new Error("the command was ended after 32 MiB of output: send that to a file"));
    };

    signal?.throwIfAborted();
    try {
      await hutch(["exec", "--json", "--workdir", this.resolve(cwd), this.id, "--", ...words], {
        signal: ended,
        onLine,
      });
    } catch (error) {
      if (ended.aborted && seen.pid) await this.killGroup(seen.pid);
      if (seen.status === undefined) throw ended.aborted ? ended.reason : error;
    }
    if (seen.status === undefined) throw new Error("hutch did not say how the command ended");
    return seen.status;
  }

  private async killGroup(pid: number): Promise<void> {
    await hutch(["exec", this.id, "--", "sh", "-c", 'kill -KILL "-$0" || true', String(pid)]);
  }

  shell(command: string, options: RunOptions): Promise<number> {
    return this.run(["bash", "-l", "-c", command], options);
  }

  /** Up to `limit` lines of a command's output. It rejects with what the command said if that fails. */
  async lines(words: string[], limit: number, options: Omit<RunOptions, "onData"> = {}): Promise<string[]> {
    const output = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    let count = 0;
    const status = await this.run(words, {
      ...options,
      onData(chunk, stream, stop) {
        output[stream].push(chunk);
        if (stream === "stdout" && (count += chunk.toString().split("\n").length - 1) >= limit) stop();
      },
    });
    const complaint = Buffer.concat(output.stderr).toString().trim();

    // A search that finds nothing fails in silence, and one that skips a file still has results.
    if (status !== 0 && complaint && count === 0) throw new Error(complaint.slice(0, 2000));
    return Buffer.concat(output.stdout).toString().split("\n").slice(0, Math.min(count, limit));
  }

  read(path: string): Promise<Buffer> {
    return hutch(["cp", `${this.id}:${this.resolve(path)}`, "-"]);
  }

  /** A command comes first, since each command makes the checkpoint that `undo` goes back to. */
  async write(path: string, content: string | Buffer): Promise<void> {
    await this.lines(["mkdir", "-p", posix.dirname(this.resolve(path))], Infinity);
    await this.upload(path, content);
  }

  /** Counts as a part of the last command. */
  async upload(path: string, content: string | Buffer): Promise<void> {
    await hutch(["cp", "-", `${this.id}:${this.resolve(path)}`], { input: content });
  }
}

// On the global object, since agents load their extensions anew within one process.
const shared = globalThis as { hutchSandboxes?: Map<string, Promise<Sandbox>> };
const opened = (shared.hutchSandboxes ??= new Map<string, Promise<Sandbox>>());

/** The project's sandbox, made at the first call. After a failure, the next call tries again. */
export function sandboxFor(project: string): Promise<Sandbox> {
  let sandbox = opened.get(project);

  if (!sandbox) {
    sandbox = Sandbox.open(project).catch((error: unknown) => {
      opened.delete(project);
      throw new Error(`There is no sandbox, so nothing was done: ${messageOf(error)}`);
    });
    opened.set(project, sandbox);
  }
  return sandbox;
}

/** For the system prompt. */
export const BRIEFING =
  `Your tools work in a Linux sandbox, which has a copy of the project at ${WORKSPACE}, the working directory. ` +
  "The user reviews your changes before they reach the real project. The sandbox reaches only the hosts that " +
  'the user has allowed: if you need another, ask the user to run "/sandbox allow HOST".';
