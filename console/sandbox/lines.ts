const CONTEXT = 3;
const TABLE_CELLS_MAX = 4_000_000;

/** By the longest common subsequence. Where that would take too long, all of one stands against all of the other. */
function compare(a: string[], b: string[]): string[] {
  const width = b.length + 1;
  const fits = (a.length + 1) * width <= TABLE_CELLS_MAX;
  const common = new Uint16Array(fits ? (a.length + 1) * width : 0);
  const at = (i: number, j: number): number => common[i * width + j] ?? 0;
  const lines: string[] = [];

  for (let i = a.length - 1; fits && i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i * width + j] = a[i] === b[j] ? at(i + 1, j + 1) + 1 : Math.max(at(i + 1, j), at(i, j + 1));
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (a[i] === b[j]) lines.push(` ${(j++, a[i++])}`);
    else if (i < a.length && (j === b.length || at(i + 1, j) >= at(i, j + 1))) lines.push(`-${a[i++]}`);
    else lines.push(`+${b[j++]}`);
  }
  return lines;
}

/** The changed lines with a few around them, each after "+", "-" or " ". "…" stands for those left out. */
export function diffLines(before: string, after: string): string[] {
  const [a = [], b = []] = [before, after].map((text) => (text ? text.replace(/\n$/, "").split("\n") : []));
  let [start, end] = [0, 0];

  while (start < Math.min(a.length, b.length) && a[start] === b[start]) start++;
  while (start + end < Math.min(a.length, b.length) && a.at(-1 - end) === b.at(-1 - end)) end++;

  const same = (lines: string[]): string[] => lines.map((line) => ` ${line}`);
  const all = [
    ...same(a.slice(0, start)),
    ...compare(a.slice(start, a.length - end), b.slice(start, b.length - end)),
    ...same(a.slice(a.length - end)),
  ];
  const isNear = (index: number): boolean =>
    all.slice(Math.max(index - CONTEXT, 0), index + CONTEXT + 1).some((line) => !line.startsWith(" "));
  return all.flatMap((line, index) => (isNear(index) ? [line] : index === 0 || isNear(index - 1) ? ["…"] : []));
}
