// The few things that every page is made of.
import { Refusal } from "./api";
import { type Child, h } from "./dom";
import { visible } from "./format";
import type { Sandbox, Server } from "./types";

/** What a view is given. Its signal fires when the user leaves it. */
export interface Page {
  server: Server;
  signal: AbortSignal;
}

const NOTICE_MS = 8000;

export const notices = h("div", { class: "notices", role: "status" });

export function explain(failure: unknown): string {
  return visible(failure instanceof Error ? failure.message : String(failure));
}

export function notify(text: string, tone = ""): void {
  const notice = h("p", { class: tone }, text);
  notices.replaceChildren(notice);
  setTimeout(() => notice.remove(), NOTICE_MS);
}

export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Repeats the work while the view is shown. Gives the element in which a refusal appears. */
export function every(signal: AbortSignal, ms: number, work: () => Promise<unknown>, evenHidden = false): HTMLElement {
  const problem = h("p", { class: "problem", role: "alert" });

  void (async () => {
    for (let isFirst = true; !signal.aborted; isFirst = false) {
      try {
        if (isFirst || evenHidden || !document.hidden) await work();
        problem.textContent = "";
      } catch (failure) {
        // A lost connection has its own banner.
        problem.textContent = failure instanceof Refusal && failure.status === 0 ? "" : explain(failure);
      }
      await sleep(ms);
    }
  })();
  return problem;
}

const busy = new WeakSet<EventTarget>();

/** A handler that reports its failure, and ignores a second press while it works. */
export function action(work: (event: Event) => Promise<unknown>): (event: Event) => void {
  return (event) => {
    const source = event.currentTarget ?? window;
    event.preventDefault();
    if (busy.has(source)) return;
    busy.add(source);
    work(event)
      .catch((failure: unknown) => notify(explain(failure), "bad"))
      .finally(() => busy.delete(source));
  };
}

export function button(label: string, work: (event: Event) => Promise<unknown>, tone = ""): HTMLButtonElement {
  return h("button", { type: "button", class: tone, "data-key": label, onclick: action(work) }, label);
}

export const badge = (text: string, tone = ""): HTMLElement => h("span", { class: `badge ${tone}` }, text);
export const code = (text: string): HTMLElement => h("code", {}, visible(text));
export const quiet = (...children: Child[]): HTMLElement => h("p", { class: "quiet" }, children);
export const sandboxLink = (id: string): HTMLElement =>
  h("a", { href: `#/sandboxes/${encodeURIComponent(id)}`, class: "id" }, id);
export const needs = (scope: string): HTMLElement => quiet("This takes a key with the scope ", code(scope), ".");

export function stateBadge(sandbox: Sandbox): HTMLElement {
  return sandbox.tripwire ? badge("tripped", "bad") : badge(sandbox.state, sandbox.state === "running" ? "good" : "");
}

/** On a narrow screen each row becomes a card, whose cells are named by the headings. */
export function table(headings: string[], rows: [key: string, ...cells: Child[]][]): HTMLElement {
  return h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        headings.map((heading) => h("th", { scope: "col" }, heading)),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map(([key, ...cells]) =>
        h(
          "tr",
          { "data-key": key },
          cells.map((cell, index) => h("td", { "data-label": headings[index] }, cell)),
        ),
      ),
    ),
  );
}

export function gauge(label: string, text: string, used: number, most?: number | null): HTMLElement {
  return h(
    "div",
    { class: "card gauge" },
    h("span", { class: "quiet" }, label),
    h("strong", {}, text),
    most ? h("progress", { value: used, max: most, "aria-label": label }) : null,
  );
}

/** Runs the script of frame/main.ts with no origin, no network and no way to the page. */
export function isolatedFrame(
  title: string,
  signal: AbortSignal,
  hear: (message: Record<string, unknown>) => void,
): [HTMLIFrameElement, (message: object) => void] {
  const frame = h("iframe", { title, sandbox: "allow-scripts", src: "/console/frame" });
  const loaded = new Promise((resolve) => frame.addEventListener("load", resolve));

  addEventListener(
    "message",
    (event) => event.source === frame.contentWindow && hear(event.data as Record<string, unknown>),
    { signal },
  );
  return [frame, (message) => void loaded.then(() => frame.contentWindow?.postMessage(message, "*"))];
}
