import { call, request, session } from "../api";
import { h } from "../dom";
import { action, code, quiet } from "../widgets";

const LINKS = "/hutch/v1/console/links";

export async function redeem(token: string): Promise<void> {
  const reply = await request("POST", "/hutch/v1/console/session", { token }, "");
  const old = session.get();

  session.set(((await reply.json()) as { session: string }).session);
  // Only now, or a call that is under way would take its end for a sign-out.
  if (old) await request("DELETE", "/hutch/v1/console/session", undefined, old).catch(() => undefined);
}

export async function switchTeam(team: string): Promise<void> {
  const { token } = await call<{ token: string }>("POST", LINKS, { team });
  await redeem(token);
  location.hash = "";
  location.reload();
}

/** The key is used once, and not kept. */
async function signInWith(key: string): Promise<void> {
  if (!/^[\x21-\x7e]+$/.test(key)) throw new Error("That is not an API key: paste one that starts with e2b_.");
  await redeem(((await (await request("POST", LINKS, {}, key)).json()) as { token: string }).token);
  location.reload();
}

export function signInView(problem: string): HTMLElement {
  const key = h("input", { type: "password", required: true, autocomplete: "off", placeholder: "e2b_…" });

  document.title = "Sign in · hutch";
  return h(
    "section",
    { class: "card sign-in" },
    h("h1", { class: "brand" }, "hutch"),
    h("p", { class: "problem", role: "alert" }, problem),
    h("p", {}, "Run ", code("hutch console"), " and open the link that it prints."),
    quiet("Or sign in with an API key."),
    h(
      "form",
      { class: "row", onsubmit: action(() => signInWith(key.value.trim())) },
      h("label", {}, "API key", key),
      h("button", { class: "primary" }, "Sign in"),
    ),
  );
}
