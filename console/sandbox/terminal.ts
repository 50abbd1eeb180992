// A shell in the sandbox. xterm.js reads hostile bytes, so it runs in the isolated frame.
import { Refusal } from "../api";
import { h, update } from "../dom";
import { checkRuns, follow, rpc, toBase64 } from "../envd";
import type { Sandbox } from "../types";
import { button, explain, isolatedFrame, quiet, sleep } from "../widgets";
import type { SandboxPage } from "./page";

const ENDED = "The shell has ended.";

/** The tags of shells that could not be ended, by their sandbox. The tab takes them up again. */
const leftBehind = new Map<string, string>();

// Not by its pid, which after a rollback may be another program's.
const newTag = (): string => `console-${crypto.getRandomValues(new BigUint64Array(1)).join()}`;

export function terminalTab({ signal, id }: SandboxPage, sandbox: Sandbox): HTMLElement {
  const status = h("div", { class: "row", role: "status" });
  let size = { cols: 0, rows: 0 };
  let tag = leftBehind.get(id) ?? newTag();
  let state: "none" | "starting" | "joined" | "cut" = leftBehind.delete(id) ? "cut" : "none";
  let typed = "";
  let isSending = false;

  const tellShell = (method: string, body: object): Promise<unknown> =>
    rpc(sandbox, `process.Process/${method}`, { process: { tag }, ...body });
  const sendSize = (): void => void tellShell("Update", { pty: { size } }).catch(() => undefined);

  // One call at a time keeps the keys in order. They wait while the stream is cut.
  async function sendTyped(): Promise<void> {
    if (isSending) return;
    isSending = true;
    while (typed && state === "joined") {
      const input = { pty: toBase64(typed) };
      typed = "";
      await tellShell("SendInput", { input }).catch((failure: unknown) =>
        update(status, quiet(`Some keys were lost: ${explain(failure)}`)),
      );
    }
    isSending = false;
  }

  const [frame, tellScreen] = isolatedFrame("Terminal", signal, ({ keys, cols, rows, leave }) => {
    if (leave) return document.querySelector<HTMLElement>(".tabs [aria-current]")?.focus();
    if (typeof keys === "string") {
      if (state !== "none") typed += keys;
      return void sendTyped();
    }
    const isFirst = size.cols === 0;
    size = { cols: Number(cols), rows: Number(rows) };
    if (isFirst) void runShell();
    else if (state === "joined") sendSize();
  });

  async function stream(): Promise<void> {
    const process = {
      cmd: "/bin/sh",
      args: ["-c", "exec $(command -v bash || echo sh) -l"],
      envs: { TERM: "xterm-256color" },
    };
    if (state === "cut") await checkRuns(id);
    const events =
      state === "cut"
        ? follow(sandbox, "Connect", { process: { tag } }, signal)
        : follow(sandbox, "Start", { process, tag, pty: { size } }, signal);

    for await (const [event, text] of events) {
      if (event.end) return;
      if (event.start) {
        state = "joined";
        update(status, quiet("Ctrl+] leaves the terminal. The shell ends when you leave this tab."));
        sendSize();
        void sendTyped();
      }
      // What it printed so far comes again after a lost connection.
      tellScreen({ text, reset: Boolean(event.start) });
    }
    throw new Error("The stream was cut.");
  }

  /** Gives why the shell is over, or "" if it may still be there. A pause ends the stream with an error too. */
  async function attend(): Promise<string> {
    try {
      await stream();
      return ENDED;
    } catch (failure) {
      if (state === "starting") return explain(failure);
      if (failure instanceof Refusal && failure.status === 404) return ENDED;
      state = "cut";
      update(status, quiet(`Joining the shell again… (${explain(failure)})`));
      return "";
    }
  }

  async function runShell(): Promise<void> {
    if (state === "none") [state, tag] = ["starting", newTag()];
    update(status, quiet("Starting a shell…"));
    for (; !signal.aborted; await sleep(1000)) {
      const ending = await attend();
      if (!ending) continue;
      [state, typed] = ["none", ""];
      const again = async (): Promise<void> => (tellScreen({ focus: true }), runShell());
      return update(status, quiet(ending), button("New shell", again));
    }
  }

  // A call could wake a paused sandbox.
  function hangUp(): void {
    if (state === "none") return;
    if (state === "cut" || signal.reason === "paused") leftBehind.set(id, tag);
    else tellShell("SendSignal", { signal: "SIGNAL_SIGKILL" }).catch(() => undefined);
  }
  addEventListener("pagehide", hangUp, { signal });
  signal.addEventListener("abort", hangUp);
  frame.className = "terminal";
  tellScreen({ terminal: true });
  return h("div", {}, frame, status);
}
