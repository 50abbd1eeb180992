// What waits for a person: approvals, tripwires and denied hosts.
import { call, eventName, get, may, Trail, url } from "../api";
import { type Child, h, update } from "../dom";
import { age, duration, visible } from "../format";
import { steadyButton } from "../steady";
import type { Approval, AuditEvent, Facts, Sandbox, Server } from "../types";
import { badge, code, every, needs, notify, type Page, quiet, sandboxLink, table } from "../widgets";

const KEPT = 50;
const ENDS_KEPT = 1000;
// The sandbox chose the name, which as an entry must not stand for more than itself.
const ONE_HOST = /^([\w-]+(\.[\w-]+)+|[\da-f]*:[\da-f]*:[\da-f:.]*)$/i;
const QUESTIONS: Record<string, string> = {
  command: "Run this command?",
  cell: "Run this cell?",
  write: "Change this file?",
  host: "Connect to this host?",
  http: "Send this request?",
};

function exactly({ subject, subjectIsWhole, details = {} }: Approval): Child {
  const { head, body, bodyBase64, bodyIsWhole, user, cwd, variables = [] } = details;
  const notes = [
    user && `as ${user}`,
    cwd && `in ${cwd}`,
    variables.length > 0 && `with its own ${variables.join(", ")}`,
  ].filter(Boolean);

  return [
    h("pre", { class: "whole" }, visible(subject)),
    head && h("pre", { class: "whole" }, visible(`${head}\n${body ?? `(in base64) ${bodyBase64}`}`.trimEnd())),
    (!subjectIsWhole || bodyIsWhole === false) &&
      h("p", { class: "problem" }, "This is only its start. More will follow if you approve."),
    notes.length > 0 && quiet(visible(notes.join(" "))),
  ];
}

function approvalCard(server: Server, approval: Approval): HTMLElement {
  const decide = (decision: string, remember: boolean) => async () => {
    await call("POST", url`/hutch/v1/approvals/${approval.id}/${decision}`, { remember });
    notify(`${decision === "approve" ? "Approved" : "Denied"}${remember ? " for the sandbox's life" : ""}.`);
  };

  return h(
    "article",
    { class: "card ask", "data-key": approval.id },
    h(
      "div",
      { class: "row spread" },
      h("h3", {}, QUESTIONS[approval.kind] ?? approval.kind),
      h(
        "span",
        { class: "quiet" },
        `lapses in ${duration(Math.max(Date.parse(approval.expiresAt) - Date.now(), 1000))}`,
      ),
    ),
    exactly(approval),
    quiet(
      // The server's own key sees every team's approvals, but the sandboxes of one team at a time.
      approval.team === server.key.team ? sandboxLink(approval.sandboxID) : code(approval.sandboxID),
      ` of ${approval.team}, by the rule `,
      code(approval.rule),
    ),
    may(server, "approve")
      ? h(
          "div",
          { class: "row" },
          steadyButton("Approve", decide("approve", false), "primary"),
          steadyButton("Deny", decide("deny", false), "danger"),
          steadyButton("Always approve", decide("approve", true)),
          steadyButton("Always deny", decide("deny", true)),
        )
      : needs("approve"),
  );
}

/** `sandbox` may be "" for all. */
export function approvalList({ server, signal }: Page, sandbox: string, ifEmpty: string): HTMLElement {
  const list = h("div");
  let known = new Map<string, Approval>();

  const problem = every(signal, 700, async () => {
    const waiting = await get<Approval[]>(
      sandbox ? url`/hutch/v1/approvals?sandbox=${sandbox}` : "/hutch/v1/approvals",
    );
    const whole = new Map<string, Approval>();
    for (const approval of waiting.slice(0, KEPT)) {
      // No button is offered beside less than all of it. It may have been decided meanwhile.
      const found =
        known.get(approval.id) ??
        (may(server, "approve")
          ? await get<Approval>(url`/hutch/v1/approvals/${approval.id}`).catch(() => undefined)
          : approval);
      if (found) whole.set(approval.id, found);
    }
    known = whole;
    update(
      list,
      [...known.values()].map((approval) => approvalCard(server, approval)),
      waiting.length > KEPT && quiet(`${waiting.length - KEPT} more wait.`),
      waiting.length === 0 && ifEmpty && quiet(ifEmpty),
    );
  });
  return h("div", {}, problem, list);
}

export function hostEntry({ host = "", port }: Facts): string {
  return !port || port === 80 || port === 443 ? host : `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** Only for a denial that allowing would mend. */
export function allowButton(server: Server, { sandbox, type, data }: AuditEvent): Child {
  const entry = hostEntry(data);
  const allow = async (): Promise<void> => {
    await call("POST", url`/hutch/v1/sandboxes/${sandbox ?? ""}/network/allow`, { entries: [entry] });
    notify(`The sandbox may now reach ${entry}.`);
  };
  return (
    type === "network.denied" &&
    data.kind !== "dns" &&
    ONE_HOST.test(data.host ?? "") &&
    ["not_allowed", "read_only"].includes(data.cause ?? "") &&
    may(server, "run") &&
    steadyButton(`Allow ${entry}`, allow)
  );
}

export function releaseButton(server: Server, id: string): Child {
  return may(server, "approve") && steadyButton("Release", () => call("POST", url`/hutch/v1/sandboxes/${id}/release`));
}

function tripwireList({ server, signal }: Page): HTMLElement {
  const list = h("div");
  const trail = new Trail("type=tripwire.alert,tripwire.freeze,tripwire.kill");
  let events: AuditEvent[] = [];

  const problem = every(signal, 1500, async () => {
    const frozen = may(server, "run") ? await get<Sandbox[]>("/v2/sandboxes?search=state:tripped") : [];
    if (may(server, "audit")) events = [...events, ...(await trail.later(KEPT))].slice(-KEPT);
    update(
      list,
      frozen.map(({ sandboxID, tripwire }) =>
        h(
          "div",
          { class: "card alarm row spread", "data-key": sandboxID },
          h("span", {}, sandboxLink(sandboxID), ` is frozen: ${visible(tripwire?.cause ?? "")}`),
          releaseButton(server, sandboxID),
        ),
      ),
      events.length > 0
        ? table(
            ["When", "Action", "Sandbox", "Cause", "Rule"],
            events.toReversed().map(({ time, type, sandbox, data, ...event }) => [
              eventName(event),
              `${age(time)} ago`,
              badge(type.slice("tripwire.".length), type.endsWith("alert") ? "warn" : "bad"),
              // Without `run` there is no telling which are still frozen.
              sandbox && [
                sandboxLink(sandbox),
                " ",
                type === "tripwire.freeze" && !may(server, "run") && releaseButton(server, sandbox),
              ],
              visible(data.cause ?? ""),
              code(data.rule ?? ""),
            ]),
          )
        : may(server, "audit")
          ? quiet("None has been set off lately.")
          : needs("audit"),
    );
  });
  return h("div", {}, problem, list);
}

function denialList({ server, signal }: Page): HTMLElement {
  const list = h("div");
  const trail = new Trail("type=network.denied,network.allowed,network.allow,sandbox.end");
  const denials = new Map<string, AuditEvent>();
  // A sandbox's last decisions can be recorded after its end.
  let ended: (string | null)[] = [];

  const problem = every(signal, 1500, async () => {
    for (const event of await trail.later(500)) {
      const key = `${event.sandbox} ${hostEntry(event.data)}`;
      for (const [other, denial] of denials) {
        const isAllowed = event.type === "network.allow" && event.data.subject?.includes(`"${hostEntry(denial.data)}"`);
        if (denial.sandbox === event.sandbox && (event.type === "sandbox.end" || isAllowed)) denials.delete(other);
      }
      if (event.type === "sandbox.end") ended = [...ended.slice(-ENDS_KEPT), event.sandbox];
      if (event.data.kind === "dns" || !event.data.host || ended.includes(event.sandbox)) continue;
      denials.delete(key);
      if (event.type === "network.denied") denials.set(key, event);
    }
    for (const key of [...denials.keys()].slice(0, -KEPT)) denials.delete(key);

    const rows = [...denials]
      .toReversed()
      .map(([key, event]): [string, ...Child[]] => [
        key,
        `${age(event.time)} ago`,
        sandboxLink(event.sandbox ?? ""),
        code(hostEntry(event.data)),
        allowButton(server, event) || visible(event.data.reason ?? ""),
      ]);
    update(
      list,
      rows.length > 0
        ? table(["When", "Sandbox", "Host", "Cure"], rows)
        : quiet("No live sandbox has been denied one lately."),
    );
  });
  return h("div", {}, problem, list);
}

export function inboxView(page: Page): HTMLElement {
  return h(
    "section",
    {},
    h("h1", {}, "Inbox"),
    h("h2", {}, "Waiting for approval"),
    approvalList(page, "", "Nothing waits."),
    h("h2", {}, "Tripwires"),
    tripwireList(page),
    h("h2", {}, "Denied hosts"),
    may(page.server, "audit") ? denialList(page) : needs("audit"),
  );
}
