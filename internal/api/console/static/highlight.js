// Highlights code. Elements are built from highlight.js's token tree, and its HTML output is never used.

import { h } from "./dom.js";
import hljs from "./vendor/highlight.js";

// Crafted input can make a grammar very slow, so code that is longer than this is not highlighted.
const maxLength = 10000;

export function highlight(code, language) {
  if (code.length > maxLength || !hljs.getLanguage(language)) return code;
  return nodes(hljs.highlight(code, { language, ignoreIllegals: true })._emitter.rootNode);
}

function nodes(node) {
  if (typeof node === "string") return node;
  const children = node.children.map(nodes);
  return node.scope ? h("span", { "data-token": node.scope.split(".")[0] }, children) : children;
}

export const codeBlock = (code, language) => h("pre", h("code", highlight(code, language)));
