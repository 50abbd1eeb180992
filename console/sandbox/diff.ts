import { get, readStart, request, url } from "../api";
import { type Child, h, update } from "../dom";
import { visible } from "../format";
import { badge, button, explain, quiet } from "../widgets";
import { diffLines } from "./lines";
import type { SandboxPage } from "./page";

const ROWS_MAX = 1000;
const FILE_SIZE_MAX = 1 << 20;
const TONES: Record<string, string> = { added: "good", deleted: "bad", modified: "warn" };

interface Change {
  path: string;
  change: string;
  type: string;
}

/** Gives null for what is too large to show, or is no text. */
async function readSide(id: string, path: string, before: boolean): Promise<string | null> {
  const reply = await request("POST", url`/hutch/v1/sandboxes/${id}/diff/files`, { paths: [path], before });
  const text = await readStart(reply, FILE_SIZE_MAX);

  return text.length > FILE_SIZE_MAX || text.includes("\0") ? null : text.slice(text.indexOf("\n") + 1);
}

async function comparison(id: string, path: string): Promise<Child> {
  const [before, after] = await Promise.all([readSide(id, path, true), readSide(id, path, false)]);
  if (before === null || after === null) return quiet("This is not text, or is larger than 1 MiB.");
  if (before === after) return quiet("Its content is as before.");
  return h(
    "pre",
    { tabindex: 0 },
    diffLines(before, after).map((line) =>
      h(line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "span", {}, `${visible(line)}\n`),
    ),
  );
}

function item(id: string, { path, change, type }: Change): HTMLElement {
  const label = [
    badge(change, TONES[change]),
    " ",
    h("span", { class: "id" }, visible(path), type === "directory" && "/"),
  ];
  const body = h("div", {}, quiet("Reading…"));
  const load = (): void =>
    void comparison(id, path).then(
      (shown) => update(body, shown),
      (failure: unknown) => update(body, quiet(explain(failure))),
    );

  if (type === "directory" || type === "other") return h("p", { class: "change" }, label);

  const details = h("details", { class: "change" }, h("summary", {}, label), body);
  details.addEventListener("toggle", load, { once: true });
  return details;
}

export function diffTab({ id }: SandboxPage): HTMLElement {
  const list = h("div", {}, quiet("Reading…"));

  async function load(): Promise<void> {
    const { changes, truncated } = await get<{ changes: Change[]; truncated: boolean }>(
      url`/hutch/v1/sandboxes/${id}/diff`,
    );
    list.replaceChildren(
      h(
        "div",
        {},
        changes.slice(0, ROWS_MAX).map((change) => item(id, change)),
        changes.length === 0 && quiet("No file has changed."),
        (truncated || changes.length > ROWS_MAX) && quiet("There are more than are shown here."),
      ),
    );
  }
  load().catch((failure: unknown) => update(list, h("p", { class: "problem" }, explain(failure))));
  return h(
    "div",
    {},
    h(
      "div",
      { class: "row spread" },
      h("span", { class: "quiet" }, "Its files against its template, read from outside."),
      button("Read again", load),
    ),
    list,
  );
}
