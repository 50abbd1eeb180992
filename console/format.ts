// Values as people read them.

export function size(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${units[power]}`;
}

export const megabytes = (count: number): string => size(count * 2 ** 20);

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.max(Math.round(ms), 0)} ms`;
  if (ms < 120e3) return `${Math.floor(ms / 1e3)} s`;
  if (ms < 120 * 60e3) return `${Math.floor(ms / 60e3)} min`;
  return ms < 48 * 3600e3 ? `${Math.floor(ms / 3600e3)} h` : `${Math.floor(ms / 86400e3)} d`;
}

export const age = (time: string): string => duration(Math.max(Date.now() - Date.parse(time), 1000));
export const clock = (time: string): string => new Date(time).toLocaleTimeString([], { hour12: false });
export const day = (time: string | null): string =>
  time ? new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "never";

/** Spells out characters that would hide or reorder text, so that what is approved is what was read. */
export function visible(text: string): string {
  return text.replace(
    // U+FE0F after an emoji only asks for its colours.
    /(?![\n\t]|(?<=\p{Extended_Pictographic})\uFE0F)[\p{Cc}\p{Cf}\p{Co}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu,
    (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
}

/** A program's output, without its colours and the lines that it drew over. */
export function plainOutput(text: string): string {
  // eslint-disable-next-line no-control-regex
  const bare = text.replace(/\x1b(\[[0-9;?]*[A-Za-z]|\][^\x07\x1b]*\x07)/g, "");
  return visible(
    bare
      .split("\n")
      .map((line) => line.split("\r").findLast(Boolean) ?? "")
      .join("\n"),
  );
}

/** The SDKs send each command as the script of a shell. */
export function commandText(words: string[]): string {
  return words.length === 4 && words.slice(0, 3).join(" ") === "/bin/bash -l -c" ? (words[3] ?? "") : words.join(" ");
}
