// Secrets, keys and usage.
import { call, get, may, request, url } from "../api";
import { type Child, h, update } from "../dom";
import { day, megabytes, visible } from "../format";
import type { Team } from "../types";
import { action, badge, button, code, every, needs, type Page, quiet, table } from "../widgets";

interface Secret {
  secretID: string;
  name: string;
  hosts: string[];
  updatedAt: string;
}

interface Key {
  id: string;
  team: string;
  name: string;
  scopes: string[];
  state: string;
  expiresAt: string | null;
}

async function allSecrets(): Promise<Secret[]> {
  const secrets: Secret[] = [];
  for (let token: string | null = ""; token !== null;) {
    const reply: Response = await request("GET", token ? url`/secrets?nextToken=${token}` : "/secrets");
    secrets.push(...((await reply.json()) as Secret[]));
    token = reply.headers.get("X-Next-Token");
  }
  return secrets;
}

export function secretsView({ server, signal }: Page): HTMLElement {
  const list = h("div");
  const load = async (): Promise<void> => {
    const rows = (await allSecrets()).map(({ secretID, name, hosts, updatedAt }): [string, ...Child[]] => [
      secretID,
      code(name),
      hosts.length > 0 ? visible(hosts.join(", ")) : badge("any host", "warn"),
      day(updatedAt),
    ]);
    update(list, rows.length > 0 ? table(["Name", "May be sent to", "Changed"], rows) : quiet("There are none."));
  };

  return h(
    "section",
    {},
    h("h1", {}, "Secrets"),
    may(server, "run") ? every(signal, 5000, load) : needs("run"),
    list,
    quiet("Values are never shown. Set one with ", code("hutch secret set NAME --host HOST"), "."),
  );
}

function keyForm({ server }: Page, onMade: () => Promise<void>): HTMLElement {
  const name = h("input", { placeholder: "What it is for" });
  const team = h("input", { value: server.key.team, required: true, disabled: !server.key.is_operator });
  const scopes = ["run", "approve", "audit", "admin"].map((value) =>
    h("input", { type: "checkbox", value, checked: value === "run" }),
  );
  const life = h(
    "select",
    {},
    [1, 30, 90, 0].map((days) => h("option", { value: days, selected: days === 90 }, days ? `in ${days} d` : "never")),
  );
  const made = h("div", { role: "status" });

  const make = async (): Promise<void> => {
    const wish = {
      name: name.value,
      team: team.value,
      scopes: scopes.filter((box) => box.checked).map((box) => box.value),
      expiresInSeconds: Number(life.value) * 86400 || undefined,
    };
    const { key } = await call<{ key: string }>("POST", "/hutch/v1/keys", wish);
    update(made, h("p", {}, "Copy it now. It cannot be shown again."), h("pre", {}, key));
    await onMade();
  };
  return h(
    "form",
    { class: "card", onsubmit: action(make) },
    h(
      "div",
      { class: "row" },
      h("label", {}, "Name", name),
      h("label", {}, "Team", team),
      h("label", {}, "Expires", life),
    ),
    h(
      "div",
      { class: "row" },
      scopes.map((box) => h("label", {}, box, box.value)),
      h("button", { class: "primary" }, "Create key"),
    ),
    made,
  );
}

export function keysView(page: Page): HTMLElement {
  const list = h("div");
  const revoke = (id: string) => async () =>
    confirm(`Revoke ${id}? Whatever uses it stops working.`) && call("DELETE", url`/hutch/v1/keys/${id}`).then(load);

  async function load(): Promise<void> {
    const keys = (await get<Key[]>("/hutch/v1/keys")).toReversed();
    const rows = keys.map((key): [string, ...Child[]] => [
      key.id,
      code(key.id),
      visible(key.name),
      key.team,
      key.scopes.join(", "),
      day(key.expiresAt),
      key.state === "active" ? button("Revoke", revoke(key.id), "danger") : badge(key.state),
    ]);
    update(
      list,
      rows.length > 0
        ? table(["Key", "Name", "Team", "Scopes", "Expires", "State"], rows)
        : quiet("There are none but the server's own."),
    );
  }
  return h(
    "section",
    {},
    h("h1", {}, "Keys"),
    may(page.server, "admin") ? [keyForm(page, load), every(page.signal, 5000, load), list] : needs("admin"),
  );
}

export function usageView({ signal }: Page): HTMLElement {
  const list = h("div");
  const held = ({ used, quota }: Team, field: string): Child => {
    const format = field.endsWith("MB") ? megabytes : String;
    const [now = 0, most] = [used[field], quota[field]];
    return most
      ? [`${format(now)} of ${format(most)}`, h("progress", { value: now, max: most, "aria-hidden": "true" })]
      : format(now);
  };

  const problem = every(signal, 3000, async () => {
    const rows = (await get<Team[]>("/hutch/v1/usage")).map((team): [string, ...Child[]] => [
      team.id,
      h("strong", {}, team.id),
      ...["sandboxes", "paused", "cpus", "memoryMB", "diskMB", "storageMB"].map((field) => held(team, field)),
      String(team.total.sandboxes),
      (team.total.cpuSeconds / 3600).toFixed(2),
      (team.total.memoryGiBSeconds / 3600).toFixed(2),
    ]);
    update(
      list,
      table(["Team", "Live", "Paused", "CPUs", "Memory", "Disk", "Storage", "Created", "CPU hours", "GiB hours"], rows),
    );
  });
  return h(
    "section",
    {},
    h("h1", {}, "Usage"),
    problem,
    list,
    quiet("Sandboxes count by their limits. Set quotas with ", code("hutch quota"), "."),
  );
}
