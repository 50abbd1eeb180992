// Keeps Pi and its keys on this machine, and has its tools and "!" commands work in a hutch sandbox.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { messageOf } from "../common/cli.ts";
import { ACTIONS, howToGoOn, sandboxCommand, USAGE } from "../common/command.ts";
import { BRIEFING, type Sandbox, sandboxFor, WORKSPACE } from "../common/sandbox.ts";
import { REPLACED, replaceTools, shellIn } from "./tools.ts";

// Pi's own, which only find and call other tools.
const HARMLESS = ["codemode", "tool_search"];
const READ_BY_PI = "Pi's reading of its settings, of AGENTS.md and of files that you attach";

/** One that is Pi's own and that we have not replaced: powershell, or whatever a later Pi adds. */
function isLeftOver(pi: ExtensionAPI, name: string): boolean {
  const source = pi.getAllTools().find((tool) => tool.name === name)?.sourceInfo;

  return source?.source === "builtin" && source.path !== "builtin:mcp" && !HARMLESS.includes(name);
}

function onHost(pi: ExtensionAPI): string[] {
  const names = pi.getAllTools().map(({ name }) => name);
  const added = names.filter((name) => ![...REPLACED, ...HARMLESS].includes(name) && !isLeftOver(pi, name));

  return [READ_BY_PI, ...added.map((name) => `the tool ${name}`)];
}

export default function hutchExtension(pi: ExtensionAPI): void {
  let sandbox: Sandbox | undefined;

  /** Resolves to why there is no sandbox, if there is none. */
  async function showTier({ cwd, ui }: ExtensionContext): Promise<string | undefined> {
    try {
      sandbox = await sandboxFor(cwd);
      ui.setStatus("hutch", ui.theme.fg("accent", `hutch: ${sandbox.tier} ${sandbox.id}`));
      return undefined;
    } catch (error) {
      ui.setStatus("hutch", ui.theme.fg("error", "hutch: no sandbox, so tools are off (/sandbox doctor)"));
      return messageOf(error);
    }
  }

  replaceTools(pi);
  pi.on("user_bash", ({ cwd }) => ({ operations: shellIn(cwd) }));
  pi.on("tool_call", ({ toolName }) =>
    isLeftOver(pi, toolName)
      ? { block: true, reason: `${toolName} would act on the host: use bash` }
      : undefined,
  );

  pi.on("session_start", async (event, context) => {
    context.ui.setStatus("hutch", "hutch: starting a sandbox");
    const failure = await showTier(context);

    if (failure && context.hasUI) context.ui.notify(failure, "error");
    else if (failure) console.error(failure);
  });
  pi.on("before_agent_start", async ({ systemPromptOptions }, context) => {
    systemPromptOptions.cwd = WORKSPACE;
    systemPromptOptions.promptGuidelines.push(BRIEFING);
    await showTier(context);
  });
  pi.on("session_shutdown", ({ reason }) => {
    if (reason !== "quit" || !sandbox) return;
    const farewell = `hutch: ${howToGoOn(sandbox)} With HUTCH_SANDBOX=${sandbox.id}, Pi goes on with it.`;

    // By then Pi has given the terminal back.
    process.once("exit", () => {
      console.error(farewell);
    });
  });

  pi.registerCommand("sandbox", {
    description: `The hutch sandbox: ${USAGE}`,
    getArgumentCompletions: (start) =>
      ACTIONS.filter((action) => action !== start && action.startsWith(start)).map((value) => ({
        value,
        label: value,
      })),
    async handler(text, context) {
      const isUndo = text.trim() === "undo";

      if (isUndo) await context.waitForIdle();
      const report = await sandboxCommand(context.cwd, text, onHost(pi));
      // The model must hear of an undo, or it would count on edits that are gone.
      if (isUndo)
        pi.sendMessage({ customType: "sandbox", content: `/sandbox undo: ${report}`, display: true });
      else context.ui.notify(report, "info");
      await showTier(context);
    },
  });
}
