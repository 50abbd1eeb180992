// Keeps OpenCode and its keys on this machine, and has its tools and "!" commands work in a hutch sandbox.
import { accessSync, constants } from "node:fs";
import { fileURLToPath } from "node:url";
import type { Config, Hooks, PluginInput, PluginModule } from "@opencode-ai/plugin";
import { howToGoOn, sandboxCommand, USAGE } from "../common/command.ts";
import { BRIEFING, sandboxFor, WORKSPACE } from "../common/sandbox.ts";
import { tools } from "./tools.ts";

const SHELL = fileURLToPath(new URL("shell", import.meta.url));
// OpenCode carries on without a plugin that fails to load. So opencode.json denies all tools, until we lift that.
const UNTIL_LOADED = "**";
// These would use the host's network, or start its programs.
const DENIED = ["webfetch", "websearch", "lsp"];
// OpenCode's own that touch no file of the model's choice. `execute` only calls MCP servers.
const HARMLESS = ["invalid", "question", "task", "todowrite", "skill", "plan_exit", "execute"];
const READ_BY_OPENCODE =
  "OpenCode's reading of its settings, of AGENTS.md, of skills and of files that you attach";

type Settings = Omit<Config, "permission"> & { shell?: string; permission?: Record<string, unknown> };

/** OpenCode attaches the host's file for each @path in a subagent's prompt, unless that is in backquotes. */
function quoteMentions(prompt: string): string {
  return prompt.replace(/(?<![\w`])@[\w./~-]*/g, "`$&`");
}

function server({ client, directory, worktree }: PluginInput): Promise<Hooks> {
  let mcpServers: string[] = [];
  let isAnnounced = false;

  // OpenCode would take the host's bash in place of a shell that is missing.
  accessSync(SHELL, constants.X_OK);

  const isOfMcp = (name: string): boolean =>
    /^(list|read)_mcp_resource/.test(name) ||
    mcpServers.some((each) => name.startsWith(`${each.replace(/[^\w-]/g, "_")}_`));

  return Promise.resolve({
    tool: tools,
    config(config) {
      const settings = config as Settings;
      const permissions = Object.entries(settings.permission ?? {});

      // The last rule that matches decides.
      settings.permission = Object.fromEntries([
        ...permissions.filter(([name]) => name !== UNTIL_LOADED && !DENIED.includes(name)),
        ...DENIED.map((name) => [name, "deny"] as const),
      ]);
      Object.assign(settings, { shell: SHELL, lsp: false, formatter: false, snapshot: false });
      settings.command = {
        ...settings.command,
        sandbox: { template: "sandbox", description: `The hutch sandbox: ${USAGE}` },
      };
      mcpServers = Object.keys(settings.mcp ?? {});
      return Promise.resolve();
    },
    "tool.execute.before"({ tool }, { args }: { args: { prompt?: unknown } }) {
      if (!Object.hasOwn(tools, tool) && !HARMLESS.includes(tool) && !isOfMcp(tool))
        throw new Error(`${tool} would act on the host, so the hutch plugin refuses it: use bash`);
      if (tool === "task") args.prompt = quoteMentions(String(args.prompt));
      return Promise.resolve();
    },
    async "shell.env"(input, { env }) {
      env.HUTCH_SHELL_SANDBOX = (await sandboxFor(directory)).id;
    },
    async "tool.execute.after"() {
      if (isAnnounced) return;
      isAnnounced = true;
      const sandbox = await sandboxFor(directory).catch(() => undefined);
      if (sandbox)
        await client.tui.showToast({
          body: { title: `hutch: ${sandbox.tier}`, message: howToGoOn(sandbox), variant: "info" },
        });
    },
    "experimental.chat.system.transform"(input, { system }) {
      const moved = system.map((text) =>
        text
          .replace(`Working directory: ${directory}\n`, `Working directory: ${WORKSPACE}\n`)
          .replace(`Workspace root folder: ${worktree}\n`, `Workspace root folder: ${WORKSPACE}\n`),
      );

      system.splice(0, system.length, ...moved, BRIEFING);
      return Promise.resolve();
    },
    // A command of OpenCode's is always a message to the model, so the report becomes that message.
    async "command.execute.before"({ command, arguments: text }, { parts }) {
      if (command !== "sandbox") return;
      const onHost = [READ_BY_OPENCODE, ...mcpServers.map((name) => `the MCP server ${name}`)];
      const report = await sandboxCommand(directory, text, onHost);

      for (const part of parts)
        if (part.type === "text")
          part.text = `/sandbox ${text}\n${report}\n\n(For your information. Do nothing.)`;
    },
  });
}

export default { id: "hutch", server } satisfies PluginModule;
