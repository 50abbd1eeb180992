// One sandbox: its state, what can be done to it, and the tabs.
import { call, may, Refusal, request, url } from "../api";
import { type Child, h, update } from "../dom";
import { age, megabytes, visible } from "../format";
import type { Sandbox, Server } from "../types";
import { approvalList, releaseButton } from "../views/inbox";
import { badge, button, code, every, needs, type Page, quiet, stateBadge } from "../widgets";
import { diffTab } from "./diff";
import { filesTab } from "./files";
import type { SandboxPage } from "./page";
import { portsTab } from "./ports";
import { terminalTab } from "./terminal";
import { timelineTab } from "./timeline";
import { treeTab } from "./tree";

type Need = "running" | "existing";

const TABS: Record<string, [title: string, need: Need, tab: (page: SandboxPage, sandbox: Sandbox) => HTMLElement]> = {
  terminal: ["Terminal", "running", terminalTab],
  files: ["Files", "running", filesTab],
  diff: ["Diff", "existing", diffTab],
  ports: ["Ports", "running", portsTab],
  snapshots: ["Snapshots", "existing", treeTab],
};

async function getSandbox(id: string): Promise<Sandbox> {
  const reply = await request("GET", url`/sandboxes/${id}`);
  return { ...((await reply.json()) as Sandbox), node: reply.headers.get("Hutch-Node") };
}

function controls(server: Server, sandbox: Sandbox, refresh: () => Promise<void>): Child {
  const path = url`/sandboxes/${sandbox.sandboxID}`;
  const kill = async () =>
    confirm("Kill this sandbox? Its files are deleted, and its timeline stays.") && call("DELETE", path).then(refresh);

  if (sandbox.tripwire) return releaseButton(server, sandbox.sandboxID);
  return [
    sandbox.state === "running"
      ? button("Pause", () => call("POST", `${path}/pause`, {}).then(refresh))
      : button("Resume", () => call("POST", `${path}/connect`, {}).then(refresh), "primary"),
    button("Kill", kill, "danger"),
  ];
}

function summary(server: Server, id: string, sandbox: Sandbox | null | undefined, refresh: () => Promise<void>): Child {
  const facts = sandbox && [
    sandbox.alias,
    sandbox.isolation,
    ...(sandbox.node ? [`on ${visible(sandbox.node)}`] : []),
    `${sandbox.metadata["hutch.cpus"] ?? sandbox.cpuCount} CPU`,
    megabytes(sandbox.memoryMB),
    `${age(sandbox.startedAt)} old`,
  ];

  return [
    h(
      "div",
      { class: "row spread" },
      h("h1", { class: "id" }, visible(id), " ", sandbox ? stateBadge(sandbox) : sandbox === null && badge("gone")),
      h("div", { class: "row" }, sandbox && controls(server, sandbox, refresh)),
    ),
    facts && quiet(facts.join(" · ")),
    sandbox?.tripwire &&
      h(
        "p",
        { class: "card alarm", "data-key": "tripwire" },
        "Frozen by ",
        code(sandbox.tripwire.rule),
        `: ${visible(sandbox.tripwire.cause)}`,
      ),
  ];
}

export function sandboxView(outer: Page, id: string, tabName = ""): HTMLElement {
  const { server, signal } = outer;
  const page: SandboxPage = { ...outer, id, sandbox: undefined };
  const tab = Object.hasOwn(TABS, tabName) ? TABS[tabName] : undefined;
  const head = h("div", {}, summary(server, id, undefined, refresh));
  const body = h("div", {}, tab ? !may(server, "run") && needs("run") : timelineTab(page));
  let shown = "";
  let leave = new AbortController();

  function showTab(sandbox: Sandbox | null): void {
    const obstacle = !sandbox
      ? "This sandbox is gone. Its timeline stays."
      : tab?.[1] === "running" && sandbox.state !== "running"
        ? "This needs a sandbox that runs."
        : "none";
    if (!tab || obstacle === shown) return;
    shown = obstacle;
    // A call could wake it, so the tab is told why it ends.
    leave.abort(sandbox?.state);
    leave = new AbortController();
    body.replaceChildren(
      sandbox && obstacle === "none"
        ? tab[2]({ ...page, signal: AbortSignal.any([signal, leave.signal]) }, sandbox)
        : quiet(obstacle),
    );
  }

  async function refresh(): Promise<void> {
    page.sandbox = await getSandbox(id).catch((failure: unknown) => {
      if (failure instanceof Refusal && failure.status === 404) return null;
      throw failure;
    });
    update(head, summary(server, id, page.sandbox, refresh));
    showTab(page.sandbox);
  }

  const tabLink = (name: string, title: string): HTMLElement =>
    h("a", { href: url`#/sandboxes/${id}/${name}`, "aria-current": (tab ? name === tabName : !name) && "page" }, title);
  return h(
    "section",
    {},
    head,
    may(server, "run") && every(signal, 1500, refresh),
    approvalList(outer, id, ""),
    h(
      "nav",
      { class: "tabs", "aria-label": "Sandbox" },
      tabLink("", "Timeline"),
      Object.entries(TABS).map(([name, [title]]) => tabLink(name, title)),
    ),
    body,
  );
}
