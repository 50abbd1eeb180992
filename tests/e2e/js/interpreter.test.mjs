import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { Sandbox } from "@e2b/code-interpreter";
import { Sandbox as Desktop } from "@e2b/desktop";
import WebSocket from "ws";

import { recipeServer } from "./harness.mjs";

const server = recipeServer();
const OPTIONS = { timeout: 120_000 };
const isPng = (bytes) => bytes.subarray(1, 4).toString() === "PNG";

async function run(sandbox, code, options) {
  const execution = await sandbox.runCode(code, options);
  assert.equal(execution.error, undefined);
  return execution;
}

test("a CSV is plotted, and the plot changed in a fork", OPTIONS, async () => {
  const sandbox = await Sandbox.create();
  const heights = ({ chart }) => chart.elements.map(({ value }) => value);
  const plot = "import matplotlib.pyplot as plt\nplt.bar(sales.month, sales.sold);";

  await sandbox.files.write("sales.csv", "month,sold\nMay,1\nJune,3\n");
  const table = await run(sandbox, "import pandas as pd\nsales = pd.read_csv('sales.csv')\nsales");
  assert.deepEqual(table.results[0].data, { month: ["May", "June"], sold: [1, 3] });
  const [first] = (await run(sandbox, plot)).results;
  const [copy] = await sandbox.fork();
  const [second] = (await run(copy, `sales.sold *= 2\n${plot}`)).results;

  assert.deepEqual(heights(first), [1, 3]);
  assert.deepEqual(heights(second), [2, 6]);
  assert.ok(isPng(Buffer.from(second.png, "base64")));
  assert.equal((await run(sandbox, "int(sales.sold.sum())")).text, "4");
});

test("contexts, languages and errors", OPTIONS, async () => {
  const sandbox = await Sandbox.create();
  const context = await sandbox.createCodeContext({ language: "typescript" });
  const lines = [];

  await run(sandbox, "const n: number = 20", { context });
  await run(sandbox, "console.log(n + Number(process.env.MORE))", {
    context,
    envs: { MORE: "1" },
    onStdout: ({ line }) => lines.push(line),
  });
  assert.deepEqual(lines, ["21\n"]);
  assert.equal((await sandbox.runCode("n")).error.name, "NameError");
  await assert.rejects(sandbox.runCode("1", { language: "java" }), /code-interpreter-r-java/);
});

test("a cell whose sandbox is killed does not pass for finished", OPTIONS, async () => {
  const sandbox = await Sandbox.create();
  const endless = "import time; print(1); time.sleep(999)";

  await assert.rejects(sandbox.runCode(endless, { onStdout: () => sandbox.kill() }), /killed/);
});

test("another template says that it has no interpreter", OPTIONS, async () => {
  await assert.rejects((await Sandbox.create("base")).runCode("1"), /code-interpreter-v1/);
});

test("the desktop takes the mouse and keys, and is seen", OPTIONS, async () => {
  const desktop = await Desktop.create();
  const until = (condition) => desktop.commands.run(`until ${condition}; do sleep .1; done`);

  await desktop.moveMouse(50, 60);
  assert.deepEqual(await desktop.getCursorPosition(), { x: 50, y: 60 });
  await until("xdotool search --onlyvisible --class xfce4-panel");
  await desktop.launch("xfce4-terminal");
  await until("xdotool getactivewindow getwindowname | grep user@");
  await desktop.write("touch /tmp/typed");
  await desktop.press("enter");
  await until("test -e /tmp/typed");
  assert.ok(isPng(Buffer.from(await desktop.screenshot())));

  await desktop.stream.start();
  const { host } = new URL(desktop.stream.getUrl());
  const view = new WebSocket(`ws://127.0.0.1:${server.port}/websockify`, { headers: { host } });
  const [greeting] = await once(view, "message");
  view.terminate();
  assert.match(greeting.toString(), /^RFB 003/);
  await desktop.stream.stop();
  await desktop.kill();
});
