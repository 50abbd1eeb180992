// The sandbox's snapshots, and the sandboxes that were forked from it or made from those.
import { call, get, url } from "../api";
import { type Child, h, update } from "../dom";
import { day, visible } from "../format";
import type { Sandbox } from "../types";
import { action, badge, button, every, notify, quiet, sandboxLink, stateBadge } from "../widgets";
import type { SandboxPage } from "./page";

const NODES_MAX = 40;
const COPY_LIFE_S = 300;
const FORKED = `Forked. The copy lives for ${COPY_LIFE_S / 60} minutes, unless a client extends that.`;

interface Network {
  allowOut?: string[];
  denyOut?: string[];
  allowPublicTraffic?: boolean;
}

interface Snapshot {
  snapshotID: string;
  memory: boolean;
  createdAt: string;
}

export function treeTab({ server, signal, id }: SandboxPage, first: Sandbox): HTMLElement {
  const name = h("input", { placeholder: "Name (optional)", "aria-label": "Snapshot name" });
  const memory = h("input", { type: "checkbox", checked: server.saves_memory && !first.tripwire });
  const tree = h("ul", { class: "tree", "aria-label": "Snapshots and forks" });
  let budget = 0;

  const done = (text: string) => () => (notify(text), load());
  const search = (words: string): Promise<Sandbox[]> => get<Sandbox[]>(url`/v2/sandboxes?order=asc&search=${words}`);

  async function fork(): Promise<void> {
    const [result] = await call<{ error?: { message: string } }[]>("POST", url`/sandboxes/${id}/fork`, {
      memory: memory.checked,
      timeout: COPY_LIFE_S,
    });
    if (result?.error) throw new Error(result.error.message);
  }

  async function snapshotNode(
    owner: string,
    { snapshotID, memory: hasMemory, createdAt }: Snapshot,
  ): Promise<HTMLElement> {
    const rollBack = async () =>
      confirm(`Roll ${owner} back to ${snapshotID}? What it has done since is lost.`) &&
      call("POST", url`/hutch/v1/sandboxes/${owner}/rollback`, { snapshot: snapshotID }).then(done("Rolled back."));
    // A snapshot carries no policy, and a copy must not get round its source's.
    const copy = async (): Promise<void> => {
      const source = await get<Sandbox & { allowInternetAccess: boolean | null; network: Network }>(
        url`/sandboxes/${owner}`,
      );
      const metadata = Object.fromEntries(
        Object.entries(source.metadata).filter(([key]) => /^hutch\.(egress|rules)/.test(key)),
      );
      const { allowOut, denyOut, allowPublicTraffic } = source.network;
      await call("POST", "/v2/sandboxes", {
        templateID: snapshotID,
        timeout: COPY_LIFE_S,
        metadata,
        network: { allowOut, denyOut, allowPublicTraffic },
        allow_internet_access: source.allowInternetAccess,
      });
    };
    const copies = budget-- > 0 ? await search(`from:${snapshotID}`) : [];

    return h(
      "li",
      { "data-key": snapshotID },
      h(
        "div",
        { class: "row" },
        badge(hasMemory ? "snapshot" : "snapshot of files", "accent"),
        h("span", { class: "id" }, visible(snapshotID)),
        h("span", { class: "quiet" }, day(createdAt)),
        button("Roll back", rollBack),
        button("Fork from here", () => copy().then(done(FORKED))),
      ),
      h(
        "ul",
        {},
        await Promise.all(copies.filter((each) => !each.forkOf && each.sandboxID !== owner).map(sandboxNode)),
      ),
    );
  }

  async function sandboxNode(sandbox: Sandbox): Promise<HTMLElement> {
    const its = sandbox.sandboxID;
    const [snapshots, forks] =
      budget-- > 0
        ? await Promise.all([get<Snapshot[]>(url`/snapshots?sandboxID=${its}`), search(`from:${its}`)])
        : [[], []];
    const children: Child[] = await Promise.all([
      ...snapshots.toReversed().map((snapshot) => snapshotNode(its, snapshot)),
      ...forks.map(sandboxNode),
    ]);

    return h(
      "li",
      { "data-key": its },
      h(
        "div",
        { class: "row" },
        its !== id && badge("fork"),
        sandboxLink(its),
        stateBadge(sandbox),
        its === id && sandbox.forkOf && quiet("a fork of ", sandboxLink(sandbox.forkOf)),
      ),
      h("ul", {}, children),
    );
  }

  async function load(): Promise<void> {
    budget = NODES_MAX;
    update(tree, await sandboxNode(await get<Sandbox>(url`/sandboxes/${id}`)));
  }

  const save = (): Promise<void> =>
    call("POST", url`/sandboxes/${id}/snapshots`, { name: name.value.trim(), memory: memory.checked }).then(
      done("Saved."),
    );
  return h(
    "div",
    {},
    h(
      "form",
      { class: "row", onsubmit: action(save) },
      name,
      h("label", {}, memory, "with memory"),
      h("button", { class: "primary" }, "Snapshot"),
      button("Fork", () => fork().then(done(FORKED))),
    ),
    every(signal, 5000, load),
    tree,
  );
}
