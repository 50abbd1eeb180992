import { get, may, url } from "../api";
import { type Child, h, update } from "../dom";
import { day, plainOutput, size, visible } from "../format";
import { badge, code, every, needs, type Page, quiet, table } from "../widgets";

const TONES: Record<string, string> = { ready: "good", error: "bad", building: "warn" };

interface Template {
  templateID: string;
  aliases: string[];
  buildStatus: string;
  updatedAt: string;
}

interface Tag {
  templateID: string;
  tag: string;
  image: string;
  sizeBytes: number;
  pool: number;
  warm: number;
}

interface Build {
  buildID: string;
  status: string;
  createdAt: string;
}

const statusBadge = (status: string): HTMLElement => badge(status, TONES[status]);

function buildLog({ signal }: Page, template: string, build: string): HTMLElement {
  const log = h("pre", { class: "log", role: "log", tabindex: 0, "aria-label": "Build log" });
  const status = h("span");
  const ended = new AbortController();
  let offset = 0;

  const problem = every(AbortSignal.any([signal, ended.signal]), 500, async () => {
    for (;;) {
      const answer = await get<{ status: string; logs: string[]; reason?: { message: string } }>(
        url`/templates/${template}/builds/${build}/status?logsOffset=${offset}`,
      );
      const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;

      offset += answer.logs.length;
      log.append(answer.logs.map((line) => `${plainOutput(line.trimEnd())}\n`).join(""));
      if (isAtEnd) log.scrollTop = log.scrollHeight;
      update(status, statusBadge(answer.status), " ", visible(answer.reason?.message ?? ""));
      if (answer.logs.length > 0 && !signal.aborted) continue;
      if (answer.status === "ready" || answer.status === "error") ended.abort();
      return;
    }
  });
  return h("div", {}, h("p", {}, code(build), " ", status), problem, log);
}

function oneTemplate(page: Page, id: string, chosen: string | undefined): HTMLElement {
  const title = h("h1", {}, id);
  const list = h("div");
  const log = h("div");
  let shown: string | undefined;
  let leave = new AbortController();

  const problem = every(page.signal, 2000, async () => {
    const { aliases, builds } = await get<{ aliases: string[]; builds: Build[] }>(url`/templates/${id}`);
    const wanted = chosen ?? builds[0]?.buildID;

    update(title, aliases[0] ?? id);
    update(
      list,
      builds.length > 0
        ? table(
            ["Build", "Status", "Started"],
            builds.map((build) => [
              build.buildID,
              h("a", { class: "id", href: url`#/templates/${id}/${build.buildID}` }, build.buildID),
              statusBadge(build.status),
              day(build.createdAt),
            ]),
          )
        : quiet("It came with the server, and has no builds."),
    );
    if (!wanted || wanted === shown) return;
    leave.abort();
    leave = new AbortController();
    log.replaceChildren(
      buildLog({ ...page, signal: AbortSignal.any([page.signal, leave.signal]) }, id, (shown = wanted)),
    );
  });
  return h("section", {}, title, problem, log, h("h2", {}, "Builds"), list);
}

export function templatesView(page: Page, id?: string, build?: string): HTMLElement {
  if (!may(page.server, "run")) return h("section", {}, h("h1", {}, "Templates"), needs("run"));
  if (id) return oneTemplate(page, id, build);

  const list = h("div");
  const problem = every(page.signal, 2000, async () => {
    const [shared, own, tags] = await Promise.all([
      get<Template[]>("/default-templates"),
      get<Template[]>("/templates"),
      get<Tag[]>("/hutch/v1/templates"),
    ]);
    const all = new Map([...own, ...shared].map((template) => [template.templateID, template]));
    const rows = [...all.values()].map(({ templateID, aliases, buildStatus, updatedAt }): [string, ...Child[]] => {
      const its = tags.filter((tag) => tag.templateID === templateID);
      const [first] = its;
      return [
        templateID,
        h("a", { href: url`#/templates/${templateID}` }, aliases[0] ?? templateID),
        statusBadge(buildStatus),
        its.map((tag) => tag.tag).join(", "),
        visible(first?.image ?? ""),
        first ? size(first.sizeBytes) : "",
        first?.pool ? `${first.warm} of ${first.pool}` : "",
        day(updatedAt),
      ];
    });
    update(list, table(["Template", "Status", "Tags", "Image", "Size", "Pool", "Changed"], rows));
  });
  return h(
    "section",
    {},
    h("h1", {}, "Templates"),
    problem,
    list,
    quiet("Make one with ", code("hutch template build"), "."),
  );
}
