// Covers the whole repository, but lives here, where its imports resolve.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["build*/", ".venv/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.nodeBuiltin },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
];
