// Calls to the public API. The session travels in a header and never in a cookie, so no other page can ride on it.
import type { AuditEvent, Server } from "./types";

const SESSION = "hutch.session";
const ANSWER_WITHIN_MS = 10_000;

export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Fires "lost", "back" and "signed-out". */
export const link = new EventTarget();

export const session = {
  get: (): string | null => localStorage.getItem(SESSION),
  set: (token: string | null): void =>
    token ? localStorage.setItem(SESSION, token) : localStorage.removeItem(SESSION),
};

export async function send(path: string, options: RequestInit): Promise<Response> {
  let reply: Response;
  try {
    reply = await fetch(path, { cache: "no-store", credentials: "omit", ...options });
  } catch (failure) {
    if (failure instanceof DOMException && failure.name === "AbortError") throw failure;
    link.dispatchEvent(new Event("lost"));
    throw new Refusal(0, "The server cannot be reached.");
  }
  const body = reply.ok ? {} : ((await reply.json().catch(() => ({}))) as { message?: string });
  // Without a message it is a proxy that speaks, for a server that is away.
  const isAway = reply.status >= 502 && !body.message;
  link.dispatchEvent(new Event(isAway ? "lost" : "back"));
  if (!reply.ok) throw new Refusal(isAway ? 0 : reply.status, body.message ?? `The server answered ${reply.status}.`);
  return reply;
}

export async function request(
  method: string,
  path: string,
  body?: object,
  key = session.get(),
  signal?: AbortSignal,
): Promise<Response> {
  try {
    return await send(path, {
      method,
      headers: { "X-API-Key": key ?? "", "Content-Type": "application/json" },
      body: body ? JSON.stringify(body) : null,
      signal: signal ?? null,
    });
  } catch (failure) {
    if (failure instanceof Refusal && failure.status === 401 && key === session.get())
      link.dispatchEvent(new Event("signed-out"));
    throw failure;
  }
}

export async function call<T>(method: string, path: string, body?: object): Promise<T> {
  const text = await (await request(method, path, body)).text();
  return (text ? JSON.parse(text) : null) as T;
}

export const get = <T>(path: string): Promise<T> => call<T>("GET", path);

/** Stops reading once it has more than `most` characters, so that no file can fill the browser's memory. */
export async function readStart(reply: Response, most: number): Promise<string> {
  const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";

  for (let piece; text.length <= most && (piece = (await reader?.read())?.value);) text += piece;
  await reader?.cancel();
  return text;
}

/** A server that takes connections and says nothing is lost too. */
export async function getServer(): Promise<Server> {
  const patience = AbortSignal.timeout(ANSWER_WITHIN_MS);
  const reply = await request("GET", "/hutch/v1/server", undefined, session.get(), patience);
  return { ...((await reply.json()) as Server), missingNodes: reply.headers.get("Hutch-Partial") ?? "" };
}

/** A tag for paths, which keeps each value within its place. */
export function url(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export function may(server: Server, scope: string): boolean {
  return server.key.scopes.includes(scope) || server.key.scopes.includes("admin");
}

/** In a fleet, a number tells an event from others only with its node. */
export function eventName({ node, seq }: Pick<AuditEvent, "node" | "seq">): string {
  return node ? `${node}:${seq}` : String(seq);
}

/** Oldest first. */
export function compareEvents(a: AuditEvent, b: AuditEvent): number {
  return a.node === b.node ? a.seq - b.seq : Date.parse(a.time) - Date.parse(b.time);
}

/** Reads the audit trail backwards from its end, and follows what comes after. */
export class Trail {
  hasEarlier = true;
  /** Whether some page has lacked a node, and the last has lacked none. */
  hasRegainedNode = false;
  private wasPartial = false;
  // Of a fleet these are no numbers.
  private before = String(Number.MAX_SAFE_INTEGER);
  private after: string | undefined;

  constructor(private readonly filter: string) {}

  private async page(place: string): Promise<{ events: AuditEvent[]; header: (name: string) => string | null }> {
    const reply = await request("GET", `/hutch/v1/audit?${this.filter}&${place}`);
    const lines = (await reply.text()).split("\n").filter(Boolean);
    const isPartial = reply.headers.has("Hutch-Partial");
    this.wasPartial ||= isPartial;
    this.hasRegainedNode = this.wasPartial && !isPartial;
    return { events: lines.map((line) => JSON.parse(line) as AuditEvent), header: (name) => reply.headers.get(name) };
  }

  /** Oldest first, as are those of `later`. A filter can leave a page empty, though there are more. */
  async earlier(limit: number): Promise<AuditEvent[]> {
    const { events, header } = await this.page(url`before=${this.before}&limit=${limit}`);
    this.before = header("Hutch-Before") ?? this.before;
    this.after ??= header("Hutch-After") ?? "0";
    this.hasEarlier = header("Hutch-More") === "true";
    return events.reverse();
  }

  /** The first call gives the last `limit` events. */
  async later(limit: number): Promise<AuditEvent[]> {
    if (this.after === undefined) return this.earlier(limit);
    const { events, header } = await this.page(url`after=${this.after}`);
    this.after = header("Hutch-After") ?? this.after;
    return events;
  }
}
