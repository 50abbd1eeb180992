// Pi's own tools, with their descriptions and rendering, acting on the sandbox.
import { readFile } from "node:fs/promises";
import {
  type BashOperations,
  createBashToolDefinition,
  createEditToolDefinition,
  createFindToolDefinition,
  createGrepToolDefinition,
  createLsToolDefinition,
  createReadToolDefinition,
  createWriteToolDefinition,
  type ExtensionAPI,
} from "@earendil-works/pi-coding-agent";
import { imageType } from "../common/image.ts";
import { type Sandbox, sandboxFor, WORKSPACE } from "../common/sandbox.ts";
import { find, grep, list } from "../common/search.ts";

export const REPLACED = ["bash", "read", "write", "edit", "grep", "find", "ls"];

/** Pi also passes `env`, which is the host's with its keys, and which is left unread. */
export function shellIn(project: string): BashOperations {
  return {
    async exec(command, cwd, { onData, signal, timeout }) {
      const limits = [signal, timeout ? AbortSignal.timeout(Math.ceil(timeout * 1000)) : undefined];
      const limit = AbortSignal.any(limits.filter((each) => each !== undefined));

      try {
        return { exitCode: await (await sandboxFor(project)).shell(command, { onData, signal: limit }) };
      } catch (error) {
        // Pi knows these two by their text.
        if (limit.aborted)
          throw new Error(signal?.aborted ? "aborted" : `timeout:${String(timeout)}`, { cause: error });
        throw error;
      }
    },
  };
}

/** For one call of a tool, in which Pi may ask for the same file twice. */
function filesIn(sandbox: Sandbox) {
  let content: Promise<Buffer> | undefined;
  const read = (path: string): Promise<Buffer> => (content ??= sandbox.read(path));

  return {
    operations: {
      readFile: read,
      access: (path: string): Promise<void> => read(path).then(() => undefined),
      detectImageMimeType: async (path: string): Promise<string | undefined> => imageType(await read(path)),
      writeFile: (path: string, text: string): Promise<void> => sandbox.write(path, text),
      mkdir: (): Promise<void> => Promise.resolve(),
    },
  };
}

/** Pi's tools resolve paths against their context's folder. */
function inWorkspace<Context extends object>(context: Context): Context {
  return Object.create(context, { cwd: { value: WORKSPACE } }) as Context;
}

function asResult(text: string) {
  return { content: [{ type: "text" as const, text }], details: undefined };
}

function replaceBash(pi: ExtensionAPI): void {
  const options = { exposeSessionEnvironment: false };

  pi.registerTool({
    ...createBashToolDefinition(WORKSPACE, options),
    async execute(id, input, signal, onUpdate, context) {
      const sandbox = await sandboxFor(context.cwd);
      const bash = createBashToolDefinition(WORKSPACE, { ...options, operations: shellIn(context.cwd) });
      const result = await bash.execute(id, input, signal, onUpdate, context);
      const saved = result.details?.fullOutputPath;

      // Pi tells the model where it has put a long output, and the model will look in the sandbox.
      if (saved) await sandbox.upload(saved, await readFile(saved)).catch(() => undefined);
      return result;
    },
  });
}

function replaceFileTools(pi: ExtensionAPI): void {
  const edit = createEditToolDefinition(WORKSPACE);
  const { renderCall } = edit;

  pi.registerTool({
    ...createReadToolDefinition(WORKSPACE),
    async execute(id, input, signal, onUpdate, context) {
      const tool = createReadToolDefinition(WORKSPACE, filesIn(await sandboxFor(context.cwd)));
      return tool.execute(id, input, signal, onUpdate, inWorkspace(context));
    },
  });
  pi.registerTool({
    ...createWriteToolDefinition(WORKSPACE),
    async execute(id, input, signal, onUpdate, context) {
      const tool = createWriteToolDefinition(WORKSPACE, filesIn(await sandboxFor(context.cwd)));
      return tool.execute(id, input, signal, onUpdate, inWorkspace(context));
    },
  });
  pi.registerTool({
    ...edit,
    async execute(id, input, signal, onUpdate, context) {
      const tool = createEditToolDefinition(WORKSPACE, filesIn(await sandboxFor(context.cwd)));
      return tool.execute(id, input, signal, onUpdate, inWorkspace(context));
    },
    // With complete arguments, Pi would read the file on the host for a preview.
    renderCall:
      renderCall &&
      ((input, theme, context) => renderCall(input, theme, { ...context, argsComplete: false })),
  });
}

function replaceSearchTools(pi: ExtensionAPI): void {
  pi.registerTool({
    ...createGrepToolDefinition(WORKSPACE),
    execute: async (id, input, signal, onUpdate, { cwd }) =>
      asResult(await grep(await sandboxFor(cwd), { ...input, signal })),
  });
  pi.registerTool({
    ...createFindToolDefinition(WORKSPACE),
    execute: async (id, input, signal, onUpdate, { cwd }) =>
      asResult(await find(await sandboxFor(cwd), { ...input, signal })),
  });
  pi.registerTool({
    ...createLsToolDefinition(WORKSPACE),
    execute: async (id, input, signal, onUpdate, { cwd }) =>
      asResult(await list(await sandboxFor(cwd), { ...input, signal })),
  });
}

export function replaceTools(pi: ExtensionAPI): void {
  replaceBash(pi);
  replaceFileTools(pi);
  replaceSearchTools(pi);
}
