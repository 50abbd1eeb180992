import { get, may, request, Trail, url } from "../api";
import { h, update } from "../dom";
import { age, megabytes, size, visible } from "../format";
import type { AuditEvent, Sandbox, Server, Team } from "../types";
import { button, code, every, gauge, needs, type Page, quiet, sandboxLink, stateBadge, table } from "../widgets";
import { latencyPlot } from "./latency";

const ROWS = 25;
const CREATES_PLOTTED = 100;

type Samples = Record<string, { cpuUsedPct: number; memUsed: number } | undefined>;

const SNIPPET = `from e2b import Sandbox

sandbox = Sandbox.create()
print(sandbox.commands.run("echo hello from $(hostname)").stdout)`;

function firstSteps(): HTMLElement {
  const script = `eval "$(sudo hutch env)"\npython3 -m venv venv && venv/bin/pip install e2b\nvenv/bin/python <<'END'\n${SNIPPET}\nEND`;
  return h(
    "div",
    { class: "card" },
    h("h2", {}, "No sandboxes yet"),
    h("p", {}, "Paste this into a shell on the server's machine, and the sandbox will appear here."),
    h("pre", { tabindex: 0 }, script),
    // Browsers offer the clipboard only to pages on localhost or HTTPS.
    isSecureContext && button("Copy", () => navigator.clipboard.writeText(`${script}\n`)),
    quiet(
      "In a checkout, hutch is ",
      code("build/hutch"),
      ". With no Python at hand: ",
      code("sudo hutch run -- sleep 60"),
    ),
  );
}

function capacity(server: Server, team: Team | undefined): HTMLElement[] {
  const { host } = server;
  const of = (most: number | null | undefined, format: (value: number) => string = String): string =>
    most ? ` of ${format(most)}` : "";
  const [cpus, memory] = [team?.used.cpus ?? 0, team?.used.memoryMB ?? 0];

  if (host) {
    const used = host.memory_mb - host.memory_available_mb;
    return [
      gauge("Host sandboxes", `${server.sandboxes}${of(server.max_sandboxes)}`, server.sandboxes, server.max_sandboxes),
      gauge("Host memory", `${megabytes(used)}${of(host.memory_mb, megabytes)}`, used, host.memory_mb),
      gauge("Host CPUs", String(host.cpus), 0),
    ];
  }
  return [
    gauge(
      "Live sandboxes",
      `${team?.used.sandboxes ?? 0}${of(team?.quota.sandboxes)}`,
      team?.used.sandboxes ?? 0,
      team?.quota.sandboxes,
    ),
    gauge("Memory", `${megabytes(memory)}${of(team?.quota.memoryMB, megabytes)}`, memory, team?.quota.memoryMB),
    gauge("CPUs", `${cpus}${of(team?.quota.cpus)}`, cpus, team?.quota.cpus),
  ];
}

function sandboxTable(sandboxes: Sandbox[], samples: Samples): HTMLElement {
  return table(
    ["Sandbox", "State", "Template", "Tier", "Age", "CPU", "Memory"],
    sandboxes.map((sandbox) => {
      const sample = sandbox.state === "running" ? samples[sandbox.sandboxID] : undefined;
      const labels = Object.entries(sandbox.metadata).filter(([name]) => !name.startsWith("hutch."));
      return [
        sandbox.sandboxID,
        [
          sandboxLink(sandbox.sandboxID),
          labels.length > 0 &&
            h(
              "small",
              {},
              visible(
                labels
                  .map((pair) => pair.join("="))
                  .join(" ")
                  .slice(0, 80),
              ),
            ),
        ],
        stateBadge(sandbox),
        sandbox.alias,
        sandbox.isolation,
        age(sandbox.startedAt),
        `${sample ? `${sample.cpuUsedPct.toFixed(0)}%` : "–"} of ${sandbox.metadata["hutch.cpus"] ?? sandbox.cpuCount}`,
        `${sample ? size(sample.memUsed) : "–"} of ${megabytes(sandbox.memoryMB)}`,
      ];
    }),
  );
}

/** The server searches and pages, so the cost here is the same for any number of sandboxes. */
function sandboxList({ server, signal }: Page): HTMLElement {
  const choices = (all: string, values: string[]): HTMLElement[] => [
    h("option", { value: "" }, all),
    ...values.map((value) => h("option", {}, value)),
  ];
  const search = h("input", {
    type: "search",
    placeholder: "Search by id, template or metadata",
    "aria-label": "Search",
  });
  const state = h("select", { "aria-label": "State" }, choices("Any state", ["running", "paused", "tripped"]));
  const tier = h("select", { "aria-label": "Tier" }, choices("Any tier", server.isolation.available));
  const list = h("div");
  let tokens: string[] = [];
  let samples: Samples = {};
  let latest = 0;

  async function load(): Promise<void> {
    const mine = ++latest;
    const words = [search.value, tier.value && `tier:${tier.value}`, state.value && `state:${state.value}`]
      .join(" ")
      .trim();
    const reply = await request(
      "GET",
      url`/v2/sandboxes?limit=${ROWS}&search=${words}&nextToken=${tokens.at(-1) ?? ""}`,
    );
    const sandboxes = (await reply.json()) as Sandbox[];
    const next = reply.headers.get("X-Next-Token");
    const turn = (to: string[]) => () => ((tokens = to), load());
    const show = (): void => {
      if (mine !== latest) return;
      update(
        list,
        sandboxes.length > 0
          ? sandboxTable(sandboxes, samples)
          : words || tokens.length > 0
            ? quiet("No sandbox matches.")
            : firstSteps(),
        h(
          "div",
          { class: "row", "data-key": "pages" },
          tokens.length > 0 && button("Newer", turn(tokens.slice(0, -1))),
          next && button("Older", turn([...tokens, next])),
        ),
      );
    };

    show();
    samples = (
      await get<{ sandboxes: Samples }>(
        url`/sandboxes/metrics?sandbox_ids=${sandboxes.map((each) => each.sandboxID).join()}`,
      )
    ).sandboxes;
    show();
  }

  const filter = (): void => {
    tokens = [];
    load().catch(() => undefined); // The next round reports it.
  };
  return h(
    "div",
    {},
    h("div", { class: "row filters", role: "search", oninput: filter }, search, state, tier),
    every(signal, 2000, load),
    list,
  );
}

export function overviewView(page: Page): HTMLElement {
  const { server, signal } = page;
  const gauges = h("div", { class: "gauges" }, capacity(server, undefined));
  const plot = h("div", { class: "card plot" }, may(server, "audit") ? latencyPlot([]) : needs("audit"));
  const trail = new Trail("type=sandbox.create");
  let creates: AuditEvent[] = [];

  every(signal, 3000, async () => {
    const teams = server.host ? [] : await get<Team[]>("/hutch/v1/usage");
    update(gauges, capacity(server, teams[0]));
    if (!may(server, "audit")) return;
    creates = [...creates, ...(await trail.later(CREATES_PLOTTED))]
      .filter((event) => event.call && !event.data.error)
      .slice(-CREATES_PLOTTED);
    update(plot, latencyPlot(creates));
  });
  return h(
    "section",
    {},
    h("h1", {}, "Sandboxes"),
    h("div", { class: "summary" }, gauges, plot),
    may(server, "run") ? sandboxList(page) : needs("run"),
  );
}
