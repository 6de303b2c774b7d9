import js from "@eslint/js";

const MAKES_MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc", "createContextualFragment"];

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's names, and checks this.
      "no-undef": "off",
      "no-eval": "error",
      "no-restricted-properties": ["error", ...MAKES_MARKUP.map((property) => ({ property }))],
    },
  },
];
