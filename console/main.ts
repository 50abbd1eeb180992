// The page around the views: signing in, the menu, and which view the address names.
import { call, get, getServer, link, Refusal, session } from "./api";
import { h, update } from "./dom";
import { visible } from "./format";
import { sandboxView } from "./sandbox/view";
import type { Approval, Server, Team } from "./types";
import { keysView, secretsView, usageView } from "./views/account";
import { inboxView } from "./views/inbox";
import { overviewView } from "./views/overview";
import { redeem, signInView, switchTeam } from "./views/sign-in";
import { templatesView } from "./views/templates";
import { action, badge, button, every, explain, notices, notify, type Page, quiet, sleep } from "./widgets";
import "./style.css";

const THEME = "hutch.theme";
const VIEWS: Record<string, [title: string, view: (page: Page, ...words: string[]) => HTMLElement]> = {
  sandboxes: ["Sandboxes", (page, id, tab) => (id ? sandboxView(page, id, tab) : overviewView(page))],
  inbox: ["Inbox", inboxView],
  templates: ["Templates", templatesView],
  secrets: ["Secrets", secretsView],
  keys: ["Keys", keysView],
  usage: ["Usage", usageView],
};

const banner = h("p", { class: "banner", role: "alert" });
const partial = h("p", { class: "partial", role: "status" });
const main = h("main", { tabindex: -1 });
const menu = h("nav", { "aria-label": "Main" });
let waiting = 0;
let leave = new AbortController();

function decode(word: string): string {
  try {
    return decodeURIComponent(word);
  } catch {
    return word;
  }
}

function place(): string[] {
  const [name = "", ...words] = location.hash.slice(2).split("/").map(decode);
  return Object.hasOwn(VIEWS, name) ? [name, ...words] : ["sandboxes"];
}

function showMenu(): void {
  const [current = ""] = place();
  document.title = `${waiting ? `(${waiting}) ` : ""}${VIEWS[current]?.[0]} · hutch`;
  update(
    menu,
    Object.entries(VIEWS).map(([name, [title]]) =>
      h(
        "a",
        { href: `#/${name}`, "aria-current": name === current && "page" },
        title,
        name === "inbox" && waiting > 0 && badge(String(waiting), "warn"),
      ),
    ),
  );
}

function showView(server: Server): void {
  const [name = "", ...words] = place();
  leave.abort();
  leave = new AbortController();
  main.replaceChildren(VIEWS[name]?.[1]({ server, signal: leave.signal }, ...words) ?? "");
  showMenu();
}

function setTheme(theme: string | null): void {
  if (!theme) return;
  document.documentElement.dataset.theme = theme;
  localStorage.setItem(THEME, theme);
}

function toggleTheme(): void {
  const isDark = document.documentElement.dataset.theme
    ? document.documentElement.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  setTheme(isDark ? "light" : "dark");
}

function teamChoice(server: Server): HTMLElement {
  if (!server.key.is_operator) return h("span", { class: "quiet" }, server.key.team);

  const choice: HTMLSelectElement = h(
    "select",
    { "aria-label": "Team", onchange: action(() => switchTeam(choice.value)) },
    h("option", {}, server.key.team),
  );
  void get<Team[]>("/hutch/v1/usage").then((teams) =>
    choice.replaceChildren(...teams.map(({ id }) => h("option", { selected: id === server.key.team }, id))),
  );
  return choice;
}

function forgetSession(): void {
  session.set(null);
  location.reload();
}

async function reachServer(): Promise<Server> {
  for (;;) {
    try {
      return await getServer();
    } catch (failure) {
      if (!(failure instanceof Refusal && failure.status === 0)) update(main, quiet(explain(failure)));
      await sleep(1000);
    }
  }
}

function showMissing(nodes: string): void {
  const text = nodes && `Lists are partial, since some nodes do not answer: ${visible(nodes)}`;
  // A screen reader would say it anew.
  if (partial.textContent !== text) partial.textContent = text;
}

async function countWaiting(): Promise<void> {
  waiting = (await get<Approval[]>("/hutch/v1/approvals")).length;
  showMenu();
}

async function start(): Promise<void> {
  setTheme(localStorage.getItem(THEME));
  link.addEventListener("lost", () => (banner.textContent = "The connection to the server is lost. Trying again…"));
  link.addEventListener("back", () => (banner.textContent = ""));
  addEventListener("hashchange", () => location.hash.startsWith("#link=") && location.reload());
  addEventListener("storage", (event) => event.key !== THEME && location.reload());
  document.body.replaceChildren(banner, partial, main, notices);

  const token = new URLSearchParams(location.hash.slice(1)).get("link");
  let problem = "";
  if (token) {
    history.replaceState(null, "", "/");
    await redeem(token).catch((failure: unknown) => (problem = explain(failure)));
  }
  if (!session.get()) return main.replaceChildren(signInView(problem));
  if (problem) notify(`You are still signed in as before: ${problem}`, "bad");
  link.addEventListener("signed-out", forgetSession);

  const server = await reachServer();
  const theme = h("button", { type: "button", "aria-label": "Light or dark", onclick: toggleTheme }, "◐");
  const signOut = button("Sign out", () => call("DELETE", "/hutch/v1/console/session").finally(forgetSession));
  main.before(
    h(
      "header",
      {},
      h("a", { href: "#/", class: "brand" }, "hutch"),
      menu,
      h("div", { class: "row" }, teamChoice(server), theme, signOut),
    ),
  );
  addEventListener("hashchange", () => {
    showView(server);
    (main.querySelector<HTMLElement>(".tabs [aria-current]") ?? main).focus({ preventScroll: true });
  });
  showView(server);

  const always = new AbortController().signal;
  every(always, 3000, async () => showMissing(Object.assign(server, await getServer()).missingNodes));
  // Also in the background, where the title is all that shows.
  every(always, 2000, countWaiting, true);
}

void start();
