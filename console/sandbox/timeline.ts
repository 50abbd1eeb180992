// The sandbox's audit events, newest first. Only the latest are loaded, so its length costs nothing.
import { compareEvents, may, Trail, url } from "../api";
import { h, update } from "../dom";
import type { AuditEvent } from "../types";
import { button, every, needs, quiet } from "../widgets";
import { entry } from "./entry";
import type { SandboxPage } from "./page";
import { Run } from "./run";

const AT_A_TIME = 40;
const KEPT = 1000;
const FOLLOWED = 2;
const EMPTY_PAGES_MAX = 20;
const STARTS = ["process.start", "terminal.start", "cell.execute"];
const ENDS = ["process.end", "terminal.end", "cell.end"];
const GROUPS: Record<string, string[]> = {
  Commands: [...STARTS, ...ENDS, "process.signal", "exec", "context"],
  Files: ["file.write", "file.mkdir", "file.move", "file.remove", "sandbox.changes"],
  Network: ["network", "secret"],
  Approvals: ["approval", "rule", "tripwire", "limit"],
};
const LIFECYCLE = ["create", "fork", "pause", "hibernate", "resume", "snapshot", "rollback", "undo", "end"].map(
  (step) => `sandbox.${step}`,
);
const FILTERS: Record<string, string> = {
  "What happened": [...Object.values(GROUPS).flat(), ...LIFECYCLE, "audit"].join(),
  ...Object.fromEntries(Object.entries(GROUPS).map(([name, types]) => [name, types.join()])),
  "Every event": "",
};

function events(page: SandboxPage, signal: AbortSignal, types: string, restart: () => void): HTMLElement {
  const trail = new Trail(url`sandbox=${page.id}` + (types && url`&type=${types}`));
  const list = h("ol", { class: "timeline", "aria-label": "Timeline" });
  const foot = h("div");
  const runs = new Map<string, Run>();
  // Read backwards, an end comes before its start.
  const ends = new Map<string, AuditEvent>();
  let isLoaded = false;

  function items(batch: AuditEvent[]): HTMLElement[] {
    const made: HTMLElement[] = [];
    for (const event of batch) {
      const id = event.data.run ?? "";
      // A lookup is followed by its connection, which says more.
      if (types && event.data.kind === "dns" && event.type === "network.allowed") continue;
      if (ENDS.includes(event.type)) {
        ends.set(id, event);
      } else if (STARTS.includes(event.type) && id) {
        const run = new Run(page, signal, event);
        runs.set(id, run);
        made.unshift(run.element);
      } else {
        made.unshift(entry(page.server, event));
      }
    }
    for (const [id, end] of ends) {
      runs.get(id)?.finish(end);
      if (runs.delete(id)) ends.delete(id);
    }
    return made;
  }

  async function loadEarlier(): Promise<void> {
    const before = list.childElementCount;
    for (let pages = 0; pages < EMPTY_PAGES_MAX && trail.hasEarlier && list.childElementCount === before; pages++)
      list.append(...items(await trail.earlier(AT_A_TIME)));
    isLoaded = true;
    showFoot();
  }

  function showFoot(): void {
    update(
      foot,
      trail.hasEarlier
        ? button("Earlier", loadEarlier)
        : list.childElementCount === 0 && quiet("No such events are recorded."),
    );
  }

  // A browser opens only six connections to a server, for all its tabs, and each stream holds one.
  function listenToNewest(): void {
    const commands = [...runs.values()].filter((run) => run.isCommand).sort((a, b) => compareEvents(b.start, a.start));
    commands.forEach((run, index) => (index < FOLLOWED && !document.hidden ? run.listen() : run.stopListening()));
  }

  const problem = every(signal, 700, async () => {
    if (!isLoaded) return loadEarlier();
    const batch = await trail.later(AT_A_TIME);
    // The events of a node that is back can belong anywhere.
    if (trail.hasRegainedNode) return restart();
    const fresh = items(batch);
    list.prepend(...fresh);
    showFoot();
    // Not under somebody who has scrolled down to read.
    if (fresh.length > 0 && list.childElementCount > KEPT && (scrollY < 200 || list.childElementCount > 5 * KEPT))
      return restart();
    listenToNewest();
  });
  document.addEventListener("visibilitychange", listenToNewest, { signal });
  return h("div", {}, problem, list, foot);
}

export function timelineTab(page: SandboxPage): HTMLElement {
  if (!may(page.server, "audit")) return needs("audit");

  const filter = h(
    "select",
    { "aria-label": "Show", onchange: restart },
    Object.keys(FILTERS).map((name) => h("option", {}, name)),
  );
  const body = h("div");
  let leave = new AbortController();

  function restart(): void {
    leave.abort();
    leave = new AbortController();
    body.replaceChildren(
      events(page, AbortSignal.any([page.signal, leave.signal]), FILTERS[filter.value] ?? "", restart),
    );
  }
  restart();
  return h(
    "div",
    {},
    h(
      "div",
      { class: "row spread" },
      filter,
      h("span", { class: "quiet" }, "Newest first. Output and exit codes are the sandbox's own word."),
    ),
    body,
  );
}
