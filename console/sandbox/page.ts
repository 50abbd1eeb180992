import type { Sandbox } from "../types";
import type { Page } from "../widgets";

export interface SandboxPage extends Page {
  id: string;
  /** null once it is gone, and undefined while that is not known. */
  sandbox: Sandbox | null | undefined;
}
