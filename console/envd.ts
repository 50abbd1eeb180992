// Calls into a sandbox: its files and processes.
import { get, Refusal, send, url } from "./api";
import type { Sandbox } from "./types";

export interface ProcessEvent {
  start?: { pid: number };
  data?: { stdout?: string; stderr?: string; pty?: string };
  end?: { exitCode?: number };
}

export const toBase64 = (text: string): string =>
  btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));
const fromBase64 = (text: string): Uint8Array => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

/** Comes before a call that nobody has asked for, since that could wake a paused sandbox. */
export async function checkRuns(id: string): Promise<void> {
  if ((await get<Sandbox>(url`/sandboxes/${id}`)).state !== "running") throw new Error("The sandbox is paused.");
}

export function fetchInside(
  sandbox: Sandbox,
  path: string,
  options: RequestInit & { headers?: Record<string, string> } = {},
): Promise<Response> {
  const routing = {
    "E2b-Sandbox-Id": sandbox.sandboxID,
    "E2b-Sandbox-Port": "49983",
    "X-Access-Token": sandbox.envdAccessToken ?? "",
  };
  return send(path, { ...options, headers: { ...routing, ...options.headers } });
}

export async function rpc<T>(
  sandbox: Sandbox,
  method: string,
  body: object,
  headers: Record<string, string> = {},
): Promise<T> {
  const options = {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...headers },
    keepalive: method.endsWith("SendSignal"),
  };
  return (await (await fetchInside(sandbox, `/${method}`, options)).json()) as T;
}

/** Starts or joins a process. Gives each event, with the text that it printed. */
export async function* follow(
  sandbox: Sandbox,
  method: "Start" | "Connect",
  body: object,
  signal: AbortSignal,
): AsyncGenerator<[ProcessEvent, string]> {
  const message = new TextEncoder().encode(JSON.stringify(body));
  const head = new DataView(new ArrayBuffer(5));
  head.setUint32(1, message.length);

  const reply = await fetchInside(sandbox, `/process.Process/${method}`, {
    method: "POST",
    body: new Blob([head, message]),
    headers: { "Content-Type": "application/connect+json", "Hutch-Replay": "true" },
    signal,
  });
  const reader = reply.body?.getReader();
  const decoder = new TextDecoder();
  let rest = new Uint8Array();

  for (let piece; (piece = (await reader?.read())?.value);) {
    const joined = new Uint8Array(rest.length + piece.length);
    joined.set(rest);
    joined.set(piece, rest.length);
    rest = joined;
    for (
      let end;
      rest.length >= 5 && rest.length >= (end = 5 + new DataView(rest.buffer, rest.byteOffset).getUint32(1));
      rest = rest.subarray(end)
    ) {
      const { event, error } = JSON.parse(new TextDecoder().decode(rest.subarray(5, end))) as {
        event?: ProcessEvent;
        error?: { code: string; message: string };
      };
      if (error) throw new Refusal(error.code === "not_found" ? 404 : 400, error.message);
      const printed = event?.data?.pty ?? event?.data?.stdout ?? event?.data?.stderr ?? "";
      if (event) yield [event, decoder.decode(fromBase64(printed), { stream: true })];
    }
  }
}
