// A shell in the sandbox. xterm.js reads hostile bytes, so it runs in the isolated frame.
import { h, update } from "../dom";
import { follow, rpc, toBase64 } from "../envd";
import type { Sandbox } from "../types";
import { button, explain, isolatedFrame, quiet, sleep } from "../widgets";
import { Refusal } from "../api";
import type { SandboxPage } from "./page";

export function terminalTab({ signal }: SandboxPage, sandbox: Sandbox): HTMLElement {
  const status = h("div", { class: "row", role: "status" });
  let size = { cols: 0, rows: 0 };
  let pid: number | undefined;
  let typed = "";
  let isSending = false;

  const tellShell = (method: string, body: object): Promise<unknown> =>
    rpc(sandbox, `process.Process/${method}`, { process: { pid }, ...body });

  // One call at a time keeps the keys in order.
  async function sendTyped(): Promise<void> {
    if (isSending || pid === undefined) return;
    isSending = true;
    while (typed) {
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
      typed += keys;
      return void sendTyped();
    }
    const isFirst = size.cols === 0;
    size = { cols: Number(cols), rows: Number(rows) };
    if (isFirst) void runShell();
    else if (pid !== undefined) tellShell("Update", { pty: { size } }).catch(() => undefined);
  });

  async function stream(): Promise<void> {
    const start = {
      process: {
        cmd: "/bin/sh",
        args: ["-c", "exec $(command -v bash || echo sh) -l"],
        envs: { TERM: "xterm-256color" },
      },
      pty: { size },
    };
    const events =
      pid === undefined
        ? follow(sandbox, "Start", start, signal)
        : follow(sandbox, "Connect", { process: { pid } }, signal);

    for await (const [event, text] of events) {
      if (event.end) return;
      if (event.start) {
        pid = event.start.pid;
        update(status, quiet("Ctrl+] leaves the terminal. The shell ends when you leave this tab."));
        void sendTyped();
      }
      // What it printed so far comes again after a lost connection.
      tellScreen({ text, reset: Boolean(event.start) });
    }
    throw new Error("The stream was cut.");
  }

  async function runShell(): Promise<void> {
    update(status, quiet("Starting a shell…"));
    for (let ending = ""; !signal.aborted; await sleep(1000)) {
      try {
        await stream();
        ending = "The shell has ended.";
      } catch (failure) {
        if (pid === undefined || (failure instanceof Refusal && failure.status !== 0)) ending = explain(failure);
      }
      if (!ending) continue;
      pid = undefined;
      typed = "";
      return update(status, quiet(ending), button("New shell", runShell));
    }
  }

  const hangUp = (): void =>
    void (pid !== undefined && tellShell("SendSignal", { signal: "SIGNAL_SIGKILL" }).catch(() => undefined));
  addEventListener("pagehide", hangUp, { signal });
  signal.addEventListener("abort", () => signal.reason !== "paused" && hangUp());
  frame.className = "terminal";
  tellScreen({ terminal: true });
  return h("div", {}, frame, status);
}
