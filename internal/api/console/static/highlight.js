// Colours code, from the tree that highlight.js makes rather than from its HTML.

import { h } from "./dom.js";
import hljs from "./vendor/highlight.js";

// A grammar can be slow on text that was made to be, so what is longer than this stays plain.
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
