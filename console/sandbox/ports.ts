// Previews of what the sandbox serves. Each port has a host name, and so an origin, of its own.
import { readStart, url } from "../api";
import { h, update } from "../dom";
import { fetchInside } from "../envd";
import type { Sandbox } from "../types";
import { action, button, quiet } from "../widgets";
import type { SandboxPage } from "./page";

const LISTENING = "0A";
const TABLE_SIZE_MAX = 1 << 20;
const FIRST_OWN_PORT = 49_983;

async function listeningPorts(sandbox: Sandbox): Promise<number[]> {
  const read = (name: string): Promise<string> =>
    fetchInside(sandbox, url`/files?path=${`/proc/net/${name}`}`).then(
      (reply) => readStart(reply, TABLE_SIZE_MAX),
      () => "",
    );
  const rows = (await Promise.all([read("tcp"), read("tcp6")]))
    .join("\n")
    .split("\n")
    .map((row) => row.trim().split(/\s+/));
  const ports = rows.filter((row) => row[3] === LISTENING).map((row) => parseInt(row[1]?.split(":")[1] ?? "", 16));

  return [...new Set(ports)]
    .filter((port) => port > 0 && port < FIRST_OWN_PORT)
    .sort((a, b) => a - b)
    .slice(0, 30);
}

export function portsTab({ server }: SandboxPage, sandbox: Sandbox): HTMLElement {
  const port = h("input", {
    type: "number",
    min: 1,
    max: 65535,
    required: true,
    placeholder: "Port",
    "aria-label": "Port",
  });
  const found = h("span", { class: "row" });
  const preview = h("div");

  async function show(number: number): Promise<void> {
    const src = `${location.protocol}//${number}-${sandbox.sandboxID}.${server.domain}/`;

    port.value = String(number);
    preview.replaceChildren(
      h("p", {}, h("a", { href: src, target: "_blank", rel: "noopener noreferrer", class: "id" }, src)),
      // The origin that it keeps is its own. It may not open windows or lead this one away.
      h("iframe", {
        class: "preview",
        title: `Port ${number}`,
        src,
        sandbox: "allow-scripts allow-forms allow-same-origin",
        referrerpolicy: "no-referrer",
      }),
    );
  }

  async function look(): Promise<void> {
    const ports = await listeningPorts(sandbox);
    update(
      found,
      ports.length > 0
        ? [quiet("Listening:"), ports.map((number) => button(String(number), () => show(number)))]
        : quiet("No port was found listening."),
    );
  }

  void look();
  return h(
    "div",
    {},
    h(
      "form",
      { class: "row", onsubmit: action(() => show(port.valueAsNumber)) },
      port,
      h("button", {}, "Preview"),
      found,
      button("Look again", look),
    ),
    preview,
  );
}
