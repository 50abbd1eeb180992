// A command, terminal or cell in the timeline, with its output.
import { request, url } from "../api";
import { type Child, h, update } from "../dom";
import { checkRuns, follow, rpc } from "../envd";
import { commandText, duration, plainOutput, size, visible } from "../format";
import type { AuditEvent, Sandbox } from "../types";
import { badge, explain, quiet } from "../widgets";
import { cellOutput } from "./cell";
import { line } from "./entry";
import type { SandboxPage } from "./page";

const TEXT_SHOWN = 20_000;
const LIVE_KEPT = 16_384;

const block = (text: string): Child => text && h("pre", { class: "output", tabindex: 0 }, plainOutput(text).trimEnd());

export class Run {
  readonly element: HTMLElement;
  readonly isCommand: boolean;
  private readonly outcome = h("span", { class: "outcome" }, badge("running", "warn"));
  private readonly output = h("div");
  private listening: AbortController | undefined;

  constructor(
    private readonly page: SandboxPage,
    private readonly signal: AbortSignal,
    readonly start: AuditEvent,
  ) {
    const { code, command = [], user } = start.data;
    const text = code ?? commandText(command);

    this.isCommand = start.type === "process.start";
    this.element = line(
      start,
      badge(this.isCommand ? "command" : (start.type.split(".")[0] ?? ""), "accent"),
      h(
        "div",
        { class: "run" },
        h("pre", { class: "source" }, visible(text.slice(0, TEXT_SHOWN)), text.length > TEXT_SHOWN && "…"),
        user === "root" && badge("root"),
        this.outcome,
      ),
      this.output,
    );
  }

  finish(end: AuditEvent): void {
    const { error, signal, exit_code: status, duration_ms: ms = 0, output } = end.data;
    const failure = error ?? (signal ? `signal ${signal}` : status ? `exit ${status}` : "");

    this.stopListening();
    update(this.outcome, failure && badge(visible(failure), "bad"), ` ${duration(ms)}`);
    if (!output?.kept) return;
    // Only once it comes into view.
    const observer = new IntersectionObserver(
      (seen) => {
        if (!seen.some((each) => each.isIntersecting)) return;
        observer.disconnect();
        this.showKept(end, output).catch((problem: unknown) => update(this.output, quiet(explain(problem))));
      },
      { rootMargin: "600px" },
    );
    observer.observe(this.element);
  }

  private async showKept({ seq, node }: AuditEvent, output: { size: number; kept: number }): Promise<void> {
    const path = url`/hutch/v1/audit/outputs/${seq}` + (node ? url`?node=${node}` : "");
    const text = await (await request("GET", path)).text();
    const cut = output.kept < output.size && quiet(`Of ${size(output.size)}, the start and the end were kept.`);

    this.output.replaceChildren(
      h("div", {}, this.start.type === "cell.execute" ? cellOutput(text, this.signal) : block(text), cut),
    );
  }

  /** Shows what it prints until its end is recorded. */
  listen(): void {
    const { sandbox } = this.page;
    if (this.listening || sandbox?.state !== "running") return;

    const mine = (this.listening = new AbortController());
    this.showLive(sandbox, AbortSignal.any([this.signal, mine.signal])).catch(() =>
      setTimeout(() => this.listening === mine && this.stopListening(), 3000),
    );
  }

  stopListening(): void {
    this.listening?.abort();
    this.listening = undefined;
  }

  private async showLive(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
    await checkRuns(sandbox.sandboxID);
    const { processes = [] } = await rpc<{ processes?: { pid: number; config: { cmd: string; args?: string[] } }[] }>(
      sandbox,
      "process.Process/List",
      {},
    );
    const same = processes.filter(
      ({ config }) => JSON.stringify([config.cmd, ...(config.args ?? [])]) === JSON.stringify(this.start.data.command),
    );
    let text = "";

    // With two alike there is no telling which is this one.
    if (same.length !== 1) throw new Error("It is not among the processes.");
    for await (const [, printed] of follow(sandbox, "Connect", { process: { pid: same[0]?.pid } }, signal)) {
      text = (text + printed).slice(-LIVE_KEPT);
      update(this.output, block(text));
      this.output.firstElementChild?.scrollTo(0, LIVE_KEPT * 100);
    }
  }
}
