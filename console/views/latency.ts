import { h, svg } from "../dom";
import { clock, duration } from "../format";
import type { AuditEvent } from "../types";

const LEAST_SLOTS = 30;

/** A bar for each create, in order. */
export function latencyPlot(creates: AuditEvent[]): HTMLElement[] {
  const times = creates.map((event) => event.call?.ms ?? 0);
  const sorted = times.toSorted((a, b) => a - b);
  const most = Math.max(sorted.at(-1) ?? 0, 1);
  const summary =
    times.length > 0
      ? `median ${duration(sorted[times.length >> 1] ?? 0)}, longest ${duration(most)}`
      : "no creates lately";
  const bars = times.map((ms, index) => {
    const height = Math.max((ms / most) * 100, 2);
    const tip = svg("title", {}, `${duration(ms)} at ${clock(creates[index]?.time ?? "")}`);
    return svg("rect", { x: index + 0.1, y: 100 - height, width: 0.8, height }, tip);
  });

  return [
    h(
      "div",
      { class: "row spread" },
      h("span", { class: "quiet" }, times.length > 1 ? `Time to create, the last ${times.length}` : "Time to create"),
      h("strong", {}, summary),
    ),
    h(
      "div",
      { class: "bars" },
      svg(
        "svg",
        {
          viewBox: `0 0 ${Math.max(times.length, LEAST_SLOTS)} 100`,
          preserveAspectRatio: "none",
          role: "img",
          "aria-label": `Time to create: ${summary}`,
        },
        bars,
      ),
    ),
  ];
}
