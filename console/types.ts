// What the API answers, as far as the console reads it.

export interface Server {
  version: string;
  public_url: string;
  domain: string;
  isolation: { default: string; available: string[] };
  sandboxes: number;
  max_sandboxes: number;
  saves_memory: boolean;
  key: { id: string; team: string; scopes: string[]; is_operator: boolean };
  host?: { cpus: number; memory_mb: number; memory_available_mb: number };
  /** From a header: the nodes of a fleet that do not answer, or nothing. */
  missingNodes: string;
}

export interface Sandbox {
  sandboxID: string;
  alias: string;
  isolation: string;
  state: "running" | "paused";
  cpuCount: number;
  memoryMB: number;
  startedAt: string;
  endAt: string;
  metadata: Record<string, string>;
  forkOf?: string;
  tripwire?: { rule: string; cause: string };
  envdAccessToken?: string;
  /** From a header, in a fleet, of a sandbox that was asked for by its id. */
  node?: string | null;
}

export interface Approval {
  id: string;
  sandboxID: string;
  team: string;
  kind: string;
  rule: string;
  subject: string;
  subjectIsWhole: boolean;
  expiresAt: string;
  details?: {
    head?: string;
    body?: string;
    bodyBase64?: string;
    bodyIsWhole?: boolean;
    user?: string;
    cwd?: string;
    variables?: string[];
  };
}

export interface Facts {
  run?: string;
  command?: string[];
  code?: string;
  user?: string;
  exit_code?: number;
  signal?: number;
  duration_ms?: number;
  output?: { size: number; kept: number };
  error?: string;
  paths?: string[];
  destination?: string;
  added?: string[];
  modified?: string[];
  deleted?: string[];
  kind?: string;
  host?: string;
  port?: number;
  cause?: string;
  reason?: string;
  count?: number;
  subject?: string;
  rule?: string;
  decision?: string;
  program?: string;
  arguments?: string[];
  tier?: string;
  template?: { name?: string };
}

export interface AuditEvent {
  /** In a fleet it counts within the node. */
  seq: number;
  node?: string;
  time: string;
  type: string;
  sandbox: string | null;
  key: string | null;
  data: Facts;
  call?: { ms: number };
}

export interface Team {
  id: string;
  used: Record<string, number | undefined>;
  quota: Record<string, number | null | undefined>;
  total: { sandboxes: number; cpuSeconds: number; memoryGiBSeconds: number };
}
