// Building and updating elements. Strings only ever become text nodes, so nothing from a sandbox can be markup.

export type Child = Node | string | false | null | undefined | Child[];
type Attribute = string | number | boolean | undefined | ((event: Event) => unknown);

function fill<E extends Element>(element: E, attributes: Record<string, Attribute>, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  const add = (child: Child): void =>
    Array.isArray(child) ? child.forEach(add) : void (child && element.append(child));
  add(children);
  return element;
}

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, Attribute> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Record<string, Attribute> = {}, ...children: Child[]): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function keyOf(node: Node): string {
  return `${node.nodeName} ${node instanceof Element ? (node.getAttribute("data-key") ?? "") : ""}`;
}

function morph(old: Node, fresh: Node): void {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) old.onclick = fresh.onclick;
  update(old, ...fresh.childNodes);
}

/** Gives it these children, but keeps the nodes that are there, and with them the focus and the selection. */
export function update(parent: Element, ...children: Child[]): void {
  const wanted = [...h("div", {}, children).childNodes];
  const keys = new Set(wanted.map(keyOf));

  for (const node of [...parent.childNodes]) if (!keys.has(keyOf(node))) node.remove();
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (old && keyOf(old) === keyOf(node)) morph(old, node);
    else parent.insertBefore(node, old ?? null);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}
