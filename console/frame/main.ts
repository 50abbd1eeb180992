// The isolated frame. It shows a cell's HTML or a terminal, and can do nothing but send messages to the page.
import { Terminal } from "xterm";
import "./style.css";

// These could lead the frame to another page, or have the browser look up a host, whatever the policy says.
const BEYOND_THE_POLICY = "meta, link, area, iframe, frame, object, embed";

const tell = (message: object): void => parent.postMessage(message, "*");
let terminal: Terminal | undefined;

/** Its scripts do not run: innerHTML starts none, and the frame's policy forbids handlers and links to scripts. */
function showMarkup(html: string): void {
  const inert = document.createElement("template");

  inert.innerHTML = html;
  inert.content.querySelectorAll(BEYOND_THE_POLICY).forEach((element) => element.remove());
  document.body.className = "markup";
  document.body.append(inert.content);
  addEventListener(
    "click",
    (event) => event.target instanceof Element && event.target.closest("a") && event.preventDefault(),
  );
  new ResizeObserver(() =>
    tell({ height: Math.ceil(document.documentElement.getBoundingClientRect().height) }),
  ).observe(document.body);
}

function openTerminal(): Terminal {
  // xterm.js 3 stops drawing while it is out of view, and misses its return if both are reported at once.
  Reflect.deleteProperty(window, "IntersectionObserver");

  const opened = new Terminal({
    fontFamily: "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace",
    fontSize: 14,
    screenReaderMode: true,
    theme: { background: "#161412" },
  });
  const onKeys = (keys: string): void => tell({ keys });

  document.body.className = "terminal";
  opened.open(document.body);
  // Debian 12 has xterm.js 3, and later systems 5.
  if (opened.onData) opened.onData(onKeys);
  else opened.on?.("data", onKeys);
  // Tab belongs to the shell, so the keyboard needs another way out.
  opened.attachCustomKeyEventHandler((event) => !(event.ctrlKey && event.key === "]" && (tell({ leave: true }), true)));

  const fit = (): void => {
    const screen = document.querySelector(".xterm-screen")?.getBoundingClientRect();
    if (screen?.width)
      opened.resize(
        Math.max(Math.floor((innerWidth - 32) / (screen.width / opened.cols)), 20),
        Math.max(Math.floor((innerHeight - 16) / (screen.height / opened.rows)), 5),
      );
    tell({ cols: opened.cols, rows: opened.rows });
  };
  addEventListener("resize", fit);
  fit();
  opened.focus();
  return opened;
}

addEventListener(
  "message",
  ({
    source,
    data,
  }: MessageEvent<{ html?: string; terminal?: boolean; text?: string; reset?: boolean; focus?: boolean }>) => {
    if (source !== parent) return;
    if (data.html !== undefined) showMarkup(data.html);
    if (data.terminal) terminal = openTerminal();
    if (data.focus) terminal?.focus();
    if (data.reset) terminal?.reset();
    if (data.text) terminal?.write(data.text);
  },
);
