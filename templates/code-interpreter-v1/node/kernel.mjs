// The JavaScript and TypeScript kernel: kernel.mjs LANGUAGE REQUESTS_FD LINES_FD CWD
//
// Cells run in V8's REPL mode, which has top-level await and lets a later cell declare a name again.
import { Console } from "node:console";
import { writeSync } from "node:fs";
import { Session } from "node:inspector";
import Module, { createRequire } from "node:module";
import { join } from "node:path";
import { inspect, types } from "node:util";
import { Worker } from "node:worker_threads";

import { HELPERS, rewrite } from "./rewrite.mjs";

const [language, requestsFd, linesFd, cwd] = process.argv.splice(2);
const GLOBAL_MODULES = "/usr/local/lib/node_modules";
const { stringify } = JSON;
const session = new Session();
let count = 0;
// The running cell, whose `stop` ends it with an error.
let running = null;

function writeAll(fd, bytes) {
  for (let sent = 0; sent < bytes.length; ) sent += writeSync(fd, bytes, sent);
}

// Node would queue without limit what a pipe does not take at once. And this keeps no state, which breaking
// off a cell in the middle of a write would spoil.
function writeDirectly(stream) {
  stream.write = (data, encoding, callback = encoding) => {
    // Any child that shares the pipe can undo this, and every Node program does.
    stream._handle.setBlocking(true);
    writeAll(stream.fd, Buffer.from(data, typeof encoding === "string" ? encoding : "utf8"));
    if (typeof callback === "function") process.nextTick(callback);
    return true;
  };
}

function send(line) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  writeAll(Number(linesFd), Buffer.from(`\x1e${stringify(line).replace(/[\u0080-\uffff]/g, escape)}\n`));
}

function post(method, parameters) {
  return new Promise((resolve, reject) => {
    session.post(method, parameters, (error, reply) => (error ? reject(error) : resolve(reply)));
  });
}

function cellPath() {
  return join(process.cwd(), "[cell]");
}

// Each resolves from the working folder of the moment, and then among what `npm install -g` has added.
function requireHere(name) {
  const local = createRequire(cellPath());
  return local(local.resolve(name, { paths: [process.cwd(), GLOBAL_MODULES] }));
}

async function importHere(name, options) {
  const importer = new Module(cellPath());
  importer._compile("module.exports = (name, options) => import(name, options)", cellPath());
  try {
    return await importer.exports(name, options);
  } catch (error) {
    if (error?.code !== "ERR_MODULE_NOT_FOUND") throw error;
    try {
      const exported = requireHere(name);
      return { default: exported, ...exported };
    } catch {
      throw error;
    }
  }
}

// Wraps what a cell awaits, so that a cell which was stopped does not go on behind later ones.
function stoppable(value) {
  const cell = running;
  return new Promise((resolve, reject) => {
    const unless = (settle) => (outcome) => cell === running && settle(outcome);
    Promise.resolve(value).then(unless(resolve), unless(reject));
  });
}

// The inspector gives only a handle. The array keeps a promise from being awaited on the way.
async function fetchValue({ objectId, value, unserializableValue }) {
  const { result: helpers } = await post("Runtime.evaluate", { expression: HELPERS, objectGroup: "cell" });
  await post("Runtime.callFunctionOn", {
    objectId: helpers.objectId,
    functionDeclaration: "function (value) { this.fetched = [value]; }",
    arguments: [objectId ? { objectId } : unserializableValue ? { unserializableValue } : { value }],
  });
  return globalThis[HELPERS].fetched.splice(0);
}

async function evaluate(code) {
  const { result, exceptionDetails } = await post("Runtime.evaluate", {
    expression: `${rewrite(code, language)}\n//# sourceURL=cell-${count}`,
    replMode: true,
    awaitPromise: true,
    objectGroup: "cell",
  });
  const [value] = await fetchValue(exceptionDetails?.exception ?? result);
  if (exceptionDetails) throw value;
  return types.isPromise(value) ? [await value] : [value];
}

function describeError(error) {
  if (!types.isNativeError(error) && !(error instanceof Error)) {
    return { name: "Error", value: typeof error === "string" ? error : inspect(error), traceback: "" };
  }
  const isOurs = (line) => /^\s+at .*(node:inspector|node:internal|\/interpreter\/node\/)/.test(line);
  const frames = String(error.stack ?? "").split("\n");
  const traceback = frames.filter((line) => !isOurs(line)).join("\n");
  return { name: String(error.name), value: String(error.message), traceback };
}

function setEnv(variables) {
  for (const [name, value] of Object.entries(variables)) {
    if (value === null) delete process.env[name];
    else process.env[name] = value;
  }
}

async function run({ code, env, sandbox_env }) {
  setEnv(sandbox_env);
  const shadowed = Object.fromEntries(Object.keys(env).map((name) => [name, process.env[name] ?? null]));
  setEnv(env);
  send({ type: "number_of_executions", execution_count: ++count });
  try {
    const [value] = await new Promise((resolve, reject) => {
      running = { stop: reject };
      // On a stack of its own, since breaking it off unwinds all that is beneath.
      setImmediate(() => evaluate(code).then(resolve, reject));
    });
    if (value !== undefined) {
      send({ type: "result", is_main_result: true, text: typeof value === "string" ? value : inspect(value) });
    }
  } catch (error) {
    send({ type: "error", ...describeError(error) });
  }
  running = null;
  setEnv(shadowed);
  session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
  send({ type: "end_of_execution" });
}

process.chdir(cwd);
writeDirectly(process.stdout);
writeDirectly(process.stderr);
// Node's own console also keeps each message for an inspector, and queues a callback for it.
Object.assign(console, new Console({ stdout: process.stdout, stderr: process.stderr, ignoreErrors: false }));
// The signal is for the cell's child processes. We hear of an interrupt through the listener.
process.on("SIGINT", () => {});
process.on("uncaughtException", (error) => running?.stop(error));
process.on("unhandledRejection", (error) => running?.stop(error));

Object.assign(requireHere, { resolve: (name) => createRequire(cellPath()).resolve(name) });
Object.assign(globalThis, { require: requireHere, module: { exports: {} } });
Object.assign(globalThis, { exports: globalThis.module.exports, __dirname: cwd, __filename: cellPath() });
Object.defineProperty(globalThis, HELPERS, { value: { import: importHere, stoppable, fetched: [] } });
session.connect();

const interruptHeard = new Int32Array(new SharedArrayBuffer(4));
const listener = new Worker(new URL("listener.mjs", import.meta.url), {
  workerData: { fd: Number(requestsFd), interruptHeard },
  execArgv: [],
});
listener.on("exit", () => process.exit());
listener.on("online", () => send({ type: "end_of_execution" }));
listener.on("message", (request) => {
  if (request.interrupt) {
    Atomics.store(interruptHeard, 0, 1);
    Atomics.notify(interruptHeard, 0);
    running?.stop(Object.assign(new Error("the cell was interrupted"), { name: "Interrupted" }));
  } else {
    run(request);
  }
});
