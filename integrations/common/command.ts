// /sandbox, which only the user can call.
import { hutchText, messageOf } from "./cli.ts";
import { type Sandbox, sandboxFor, WORKSPACE } from "./sandbox.ts";

export const ACTIONS = ["status", "doctor", "allow", "diff", "undo"];
export const USAGE = "status | doctor | allow HOST... | diff | undo";

export function howToGoOn({ id }: Sandbox): string {
  return `"hutch diff ${id} --patch" shows the work, and "hutch apply ${id}" brings it back.`;
}

async function status(sandbox: Sandbox): Promise<string> {
  const { id, state, isolation } = await sandbox.describe();

  return `Sandbox ${id} is ${state} (${isolation}), with ${sandbox.project} at ${WORKSPACE}.\n${howToGoOn(sandbox)}`;
}

/** Each check needs those before it, so the first that fails is the one to mend. */
async function doctor(project: string, onHost: string[]): Promise<string> {
  const run = async (...words: string[]): Promise<string> =>
    (await (await sandboxFor(project)).lines(words, 2))[0] ?? "";
  const checks: Record<string, () => Promise<string>> = {
    program: () => hutchText("--version"),
    server: () => hutchText("ls").then(() => "answers, and takes the key"),
    sandbox: () => sandboxFor(project).then(({ id, tier }) => `${id} (${tier})`),
    workspace: () => run("sh", "-c", 'test -w . && pwd || { echo "$PWD is not writable" >&2; exit 1; }'),
    bash: () => run("bash", "-c", 'echo "$BASH_VERSION"'),
    search: () => run("sh", "-c", 'command -v rg || { echo "add ripgrep to the template" >&2; exit 1; }'),
  };
  const report: string[] = [];

  for (const [name, check] of Object.entries(checks)) {
    try {
      report.push(`ok      ${name}: ${await check()}`);
    } catch (error) {
      report.push(`FAILED  ${name}: ${messageOf(error)}`);
      break;
    }
  }
  return [...report, `Still on the host: ${onHost.join(", ")}`].join("\n");
}

async function allow({ id }: Sandbox, hosts: string[]): Promise<string> {
  if (hosts.length > 0) return `Allowed:\n${await hutchText("allow", "--", id, ...hosts)}`;
  return `Name the hosts to allow. So far the sandbox has tried: ${(await hutchText("net", "--suggest", id)) || "none"}`;
}

async function perform(project: string, text: string, onHost: string[]): Promise<string> {
  const [action = "status", ...words] = text.match(/\S+/g) ?? [];

  if (!ACTIONS.includes(action) || (words.length > 0 && action !== "allow"))
    return `usage: /sandbox ${USAGE}`;
  if (action === "doctor") return doctor(project, onHost);

  const sandbox = await sandboxFor(project);
  if (action === "status") return status(sandbox);
  if (action === "allow") return allow(sandbox, words);
  if (action === "diff") return (await hutchText("diff", sandbox.id)) || "Nothing has changed.";
  await hutchText("undo", sandbox.id);
  return "The sandbox's files are as before the last command or edit that changed them. Its processes have ended.";
}

/** Resolves to what to show, also after a failure. `onHost` names what the agent still does outside. */
export async function sandboxCommand(project: string, text: string, onHost: string[]): Promise<string> {
  const report = await perform(project, text, onHost).catch(messageOf);

  // Some of it is the sandbox's word, which must not drive the terminal.
  return report.replace(/[^\P{Cc}\n]/gu, "?");
}
