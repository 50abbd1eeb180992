// Buttons that grant something. Sandboxes decide when rows come and go, so they could slide one under a pointer that
// was aimed at another. The keyboard's focus stays with its button, and needs no such care.
import { button } from "./widgets";

const STILL_MS = 500;
const LOOK_EVERY_MS = 100;

const places = new WeakMap<Element, { top: number; since: number }>();

function stillFor(element: Element): number {
  const { top } = element.getBoundingClientRect();
  const last = places.get(element);

  if (last && Math.abs(last.top - top) < 2) return performance.now() - last.since;
  places.set(element, { top, since: performance.now() });
  return 0;
}

setInterval(() => document.hidden || document.querySelectorAll("button.steady").forEach(stillFor), LOOK_EVERY_MS);

export function steadyButton(label: string, work: () => Promise<unknown>, tone = ""): HTMLButtonElement {
  const checked = async ({ detail: clicks, target }: UIEvent): Promise<unknown> => {
    if (clicks > 0 && stillFor(target as Element) < STILL_MS)
      throw new Error("That button has only just moved here. Read it, and press again.");
    return work();
  };
  return button(label, (event) => checked(event as UIEvent), `steady ${tone}`);
}
