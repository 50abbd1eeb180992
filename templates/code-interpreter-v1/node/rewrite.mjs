// Turns a cell, which may be written as a module, into a script. Lines keep their numbers.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const { parse } = require("acorn");

// The global through which a rewritten cell reaches the kernel.
export const HELPERS = "__kernel";

function stripTypes(code) {
  // An import that this cell does not use may be meant for the next.
  const options = { transforms: ["typescript"], disableESTransforms: true, keepUnusedImports: true };
  return require("sucrase").transform(code, options).code;
}

function importStatement({ source, specifiers, attributes = [] }) {
  const nameOf = (node) => JSON.stringify(node.name ?? node.value);
  const given = `{${attributes.map(({ key, value }) => `${nameOf(key)}: ${value.raw}`)}}`;
  // Node 18 knows them as assertions.
  const options = attributes.length ? `, {with: ${given}, assert: ${given}}` : "";
  const module = `await ${HELPERS}.import(${source.raw}${options})`;
  const bindings = specifiers.map(({ type, imported, local }) => {
    if (type === "ImportNamespaceSpecifier") return `${local.name} = ${module}`;
    return `{${imported ? nameOf(imported) : "default"}: ${local.name}} = ${module}`;
  });
  return bindings.length ? `let ${bindings.join(", ")};` : `void (${module});`;
}

// Each of these yields edits: [start, end, replacement].
function* statementEdits(node) {
  if (node.type === "ImportDeclaration") {
    yield [node.start, node.end, importStatement(node)];
  } else if (node.type.startsWith("Export")) {
    yield [node.start, node.declaration?.start ?? node.end, ""];
    if (node.declaration) yield* statementEdits(node.declaration);
  } else if (node.type === "VariableDeclaration" && node.kind === "const") {
    // REPL mode lets a name be declared again only with the same keyword.
    yield [node.start, node.start + "const".length, "let  "];
  }
}

function* expressionEdits(node, isTopLevel) {
  const isAwaitOfCell = isTopLevel && node.type === "AwaitExpression";
  if (node.type === "ImportExpression") yield [node.start, node.start, `${HELPERS}.`];
  if (isAwaitOfCell) yield [node.start, node.start + "await".length, `await ${HELPERS}.stoppable((`];
  for (const child of Object.values(node).flat()) {
    if (typeof child?.type === "string") {
      yield* expressionEdits(child, isTopLevel && !node.type.includes("Function"));
    }
  }
  if (isAwaitOfCell) yield [node.end, node.end, "))"];
}

export function rewrite(cell, language) {
  const code = language === "typescript" ? stripTypes(cell) : cell;
  const tree = parse(code, {
    ecmaVersion: "latest",
    allowImportExportEverywhere: true,
    allowAwaitOutsideFunction: true,
  });
  const edits = tree.body.flatMap((node) => [...statementEdits(node), ...expressionEdits(node, true)]);

  let script = "";
  let done = 0;
  for (const [start, end, replacement] of edits.sort((a, b) => a[0] - b[0])) {
    script += code.slice(done, start) + replacement + code.slice(start, end).replace(/[^\n]/g, "");
    done = end;
  }
  return script + code.slice(done);
}
