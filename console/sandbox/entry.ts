// A line of the timeline, for any event but a command or a cell.
import { eventName } from "../api";
import { type Child, h } from "../dom";
import { clock, commandText, visible } from "../format";
import type { AuditEvent, Server } from "../types";
import { allowButton, hostEntry } from "../views/inbox";
import { badge, code } from "../widgets";

const PATHS_SHOWN = 8;

export function line(event: AuditEvent, label: HTMLElement, ...children: Child[]): HTMLElement {
  return h(
    "li",
    {},
    h(
      "time",
      { datetime: event.time, title: `${event.time}, event ${eventName(event)}, key ${event.key ?? "none"}` },
      clock(event.time),
    ),
    h("span", {}, label),
    h("div", {}, children),
  );
}

function paths(list: string[]): Child {
  return [
    list.slice(0, PATHS_SHOWN).map((path) => [code(path), " "]),
    list.length > PATHS_SHOWN && `and ${list.length - PATHS_SHOWN} more`,
  ];
}

function toneOf({ type, data }: AuditEvent): string {
  if (
    data.error ||
    data.decision === "deny" ||
    /^(network\.(denied|failed)|rule|limit|tripwire\.(freeze|kill))/.test(type)
  )
    return "bad";
  if (data.decision === "approve") return "good";
  return /^(approval|tripwire|audit)/.test(type) ? "warn" : "";
}

function describe(server: Server, event: AuditEvent): Child {
  const { type, data } = event;
  const note = (text: string | undefined): Child => text && h("span", { class: "quiet" }, ` ${visible(text)} `);

  if (data.host !== undefined)
    return [
      code(hostEntry(data)),
      (data.count ?? 1) > 1 && ` × ${data.count}`,
      allowButton(server, event) || note(data.kind === "dns" ? "a lookup" : data.reason),
    ];
  if (type === "sandbox.changes")
    return (["added", "modified", "deleted"] as const).map((change) =>
      data[change]?.length ? h("div", {}, `${change} `, paths(data[change])) : null,
    );
  if (type === "sandbox.create") return `${data.template?.name ?? ""} in the ${data.tier} tier`;
  if (type === "network.allow") return `opened ${visible(data.subject ?? "").replace(/^\[|\]$|"/g, "")}`;
  if (type === "exec") return code(data.arguments?.join(" ") ?? data.program ?? "");
  if (data.command) return code(commandText(data.command).slice(0, 500));
  if (data.paths) return [paths(data.paths), data.destination && ["to ", code(data.destination)]];
  if (data.rule)
    return [
      data.subject ? code(data.subject.slice(0, 500)) : visible(data.cause ?? ""),
      note(data.reason ?? (data.decision ? `by ${event.key}` : data.rule)),
    ];
  return visible(data.reason ?? data.subject?.slice(0, 500) ?? "");
}

export function entry(server: Server, event: AuditEvent): HTMLElement {
  const { type, data } = event;
  const label =
    type === "process.start"
      ? "command"
      : type === "approval.decide"
        ? data.decision === "approve"
          ? "approved"
          : "denied"
        : type.replace(/^(sandbox|network)\./, "").replace(".", " ");

  return line(
    event,
    badge(label, toneOf(event)),
    describe(server, event),
    data.error && h("p", { class: "problem" }, visible(data.error)),
  );
}
