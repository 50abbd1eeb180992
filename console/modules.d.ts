declare module "*.css";

// What the console uses of the system's xterm.js, of which versions 3 and 5 differ in how they report keys.
declare module "xterm" {
  export class Terminal {
    constructor(options: object);
    cols: number;
    rows: number;
    onData?: (listener: (keys: string) => void) => unknown;
    on?: (event: "data", listener: (keys: string) => void) => unknown;
    attachCustomKeyEventHandler(handler: (event: KeyboardEvent) => boolean): void;
    focus(): void;
    open(parent: HTMLElement): void;
    reset(): void;
    resize(cols: number, rows: number): void;
    write(text: string): void;
  }
}
