import { readStart, url } from "../api";
import { type Child, h, update } from "../dom";
import { fetchInside, rpc, toBase64 } from "../envd";
import { day, size, visible } from "../format";
import type { Sandbox } from "../types";
import { action, button, explain, notify, quiet, table } from "../widgets";
import type { SandboxPage } from "./page";

const ROWS_MAX = 1000;
const PREVIEW_SIZE = 65_536;

interface Entry {
  name: string;
  path: string;
  type: string;
  size: string;
  owner: string;
  permissions: string;
  modifiedTime: string;
}

export function filesTab(_: SandboxPage, sandbox: Sandbox): HTMLElement {
  const path = h("input", { "aria-label": "Folder", class: "id" });
  const asRoot = h("input", { type: "checkbox", onchange: action(() => open(folder)) });
  const chooser = h("input", { type: "file", multiple: true, hidden: true, onchange: action(upload) });
  const list = h("div", { class: "files" });
  const preview = h("div");
  let folder = "";

  const login = (): Record<string, string> => (asRoot.checked ? { Authorization: `Basic ${toBase64("root:")}` } : {});
  const target = (file: string): string => url`/files?path=${file}` + (asRoot.checked ? "&username=root" : "");
  const ask = <T>(method: string, at: string): Promise<T> =>
    rpc<T>(sandbox, `filesystem.Filesystem/${method}`, { path: at }, login());

  async function download(entry: Entry): Promise<void> {
    // Of no type that a browser would show: a blob has the console's origin.
    const blob = new Blob([await (await fetchInside(sandbox, target(entry.path))).blob()], {
      type: "application/octet-stream",
    });
    const href = URL.createObjectURL(blob);
    h("a", { href, download: entry.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  async function show(entry: Entry): Promise<void> {
    // Not by its listed size, which may be a link's, or out of date.
    const text = await readStart(await fetchInside(sandbox, target(entry.path)), PREVIEW_SIZE);

    update(
      preview,
      h("h2", { class: "id" }, visible(entry.path)),
      text.includes("\0")
        ? quiet("This is not text.")
        : h("pre", { tabindex: 0 }, visible(text.slice(0, PREVIEW_SIZE).replaceAll("\r\n", "\n"))),
      text.length > PREVIEW_SIZE && quiet("This is only its start."),
    );
    preview.scrollIntoView({ block: "nearest" });
  }

  async function upload(): Promise<void> {
    const files = [...(chooser.files ?? [])];
    const into = folder;

    chooser.value = "";
    for (const file of files)
      await fetchInside(sandbox, target(`${into}/${file.name}`), {
        method: "POST",
        body: file,
        headers: { "Content-Type": "application/octet-stream" },
      });
    notify(`Uploaded ${visible(files.map((file) => file.name).join(", "))}.`);
    await open(folder);
  }

  function row(entry: Entry): [string, ...Child[]] {
    const isFolder = entry.type === "FILE_TYPE_DIRECTORY";
    const isLink = entry.type === "FILE_TYPE_SYMLINK";
    const work = isFolder
      ? () => open(entry.path)
      : isLink
        ? () => open(`${entry.path}/`).catch(() => show(entry))
        : () => show(entry);

    return [
      entry.path,
      button(visible(entry.name) + (isFolder ? "/" : ""), work, "link id"),
      isFolder ? "" : size(Number(entry.size)),
      h("span", { class: "id" }, visible(`${entry.permissions} ${entry.owner}`.slice(0, 44))),
      day(entry.modifiedTime),
      !isFolder && button("Download", () => download(entry)),
    ];
  }

  async function open(at: string): Promise<void> {
    const { entry } = await ask<{ entry: Entry }>("Stat", at);
    const { entries = [] } = await ask<{ entries?: Entry[] }>("ListDir", entry.path);

    path.value = folder = entry.path;
    entries.sort((a, b) => a.type.localeCompare(b.type) || a.name.localeCompare(b.name));
    update(preview);
    update(
      list,
      entries.length > 0
        ? table(["Name", "Size", "Mode", "Changed", "Get"], entries.slice(0, ROWS_MAX).map(row))
        : quiet("This folder is empty."),
      entries.length > ROWS_MAX && quiet(`${entries.length - ROWS_MAX} more are not shown.`),
    );
  }

  open("").catch((failure: unknown) => update(list, h("p", { class: "problem" }, explain(failure))));
  return h(
    "div",
    {},
    h(
      "form",
      { class: "row filters", onsubmit: action(() => open(path.value)) },
      button("Up", () => open(folder.replace(/[^/]*$/, ""))),
      path,
      h("label", {}, asRoot, "as root"),
      button("Upload", async () => chooser.click()),
      chooser,
      h("button", { hidden: true }),
    ),
    list,
    preview,
  );
}
