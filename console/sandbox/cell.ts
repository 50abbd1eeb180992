// What a cell gave: lines of JSON that the sandbox wrote, so no field can be trusted to have its type.
import { type Child, h } from "../dom";
import { plainOutput } from "../format";
import { isolatedFrame } from "../widgets";

const FRAME_HEIGHT_MAX = 600;

type Message = Record<string, unknown>;

function parse(line: string): Message {
  try {
    return Object(JSON.parse(line)) as Message;
  } catch {
    return {}; // The kept output may be cut in a line.
  }
}

function markup(html: string, signal: AbortSignal): HTMLElement {
  const [frame, tell] = isolatedFrame(
    "The cell's result",
    signal,
    ({ height }) => (frame.height = String(Math.min(Number(height) || 0, FRAME_HEIGHT_MAX))),
  );
  frame.className = "result";
  tell({ html });
  return frame;
}

export function cellOutput(kept: string, signal: AbortSignal): Child[] {
  const shown: Child[] = [];
  let text = "";
  const flush = (): void => {
    shown.push(text && h("pre", { class: "output", tabindex: 0 }, plainOutput(text).trimEnd()));
    text = "";
  };

  for (const message of kept.split("\n").map(parse)) {
    const field = (name: string): string => (typeof message[name] === "string" ? message[name] : "");
    const picture = ["png", "jpeg"].find(field);

    if (picture || field("svg") || field("html")) {
      flush();
      shown.push(
        picture
          ? h("img", {
              class: "result",
              alt: field("text") || "A plot",
              src: `data:image/${picture};base64,${field(picture)}`,
            })
          : markup(field("svg") || field("html"), signal),
      );
    } else if (message.type === "error") {
      text += `${field("name")}: ${field("value")}\n`;
    } else {
      text += field("text") + (message.type === "result" ? "\n" : "");
    }
  }
  flush();
  return shown;
}
