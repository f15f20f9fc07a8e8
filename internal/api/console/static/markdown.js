// Renders Markdown that agents wrote, which cannot be trusted. Elements are built from marked's tokens, and its HTML output is
// never used. HTML in the source is shown as text, and an image becomes a link, so the text cannot make the browser load anything.

import { h } from "./dom.js";
import { codeBlock } from "./highlight.js";
import { lexer } from "./vendor/marked.js";

const maxLength = 50000;
const maxEffort = 1000 ** 2;
const entities = { amp: "&", lt: "<", gt: ">", quot: '"', nbsp: "\u00a0" };

/** Estimates the lexer's work, which can grow with the square of the number of emphasis marks in a paragraph. */
const effort = (text) => text.split("\n\n").reduce((total, paragraph) => total + paragraph.replace(/[^*_~]/g, "").length ** 2, 0);

/** Renders Markdown. Text that is too long or too slow to parse is shown as plain text. */
export function markdown(text) {
  try {
    if (text.length <= maxLength && effort(text) <= maxEffort) return h(".markdown", nodes(lexer(text)));
  } catch {
    // The text is nested so deeply that the stack overflowed. It is shown as plain text below.
  }
  return h(".markdown.plain", text);
}

const nodes = (tokens) => tokens.map(node);
const cells = (tag, row) =>
  h(
    "tr",
    row.map((cell) => h(`${tag}.${cell.align ?? ""}`, nodes(cell.tokens))),
  );

function node(token) {
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "paragraph":
      return h("p", nodes(token.tokens));
    case "heading":
      // An agent may start at any depth, and skip some. One level keeps the page's outline whole for a screen reader.
      return h(`h2.depth-${token.depth}`, nodes(token.tokens));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return h(token.type, nodes(token.tokens));
    case "br":
    case "hr":
      return h(token.type);
    case "code":
      return codeBlock(token.text, token.lang?.split(/\s/)[0]);
    case "codespan":
      return h("code", token.text);
    case "list":
      return h(
        token.ordered ? "ol" : "ul",
        { start: token.ordered && token.start },
        token.items.map((item) => h("li", nodes(item.tokens))),
      );
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table":
      return h(
        ".scroll",
        h(
          "table",
          cells("th", token.header),
          token.rows.map((row) => cells("td", row)),
        ),
      );
    case "link":
      return link(token.href, nodes(token.tokens));
    case "image":
      return link(token.href, `[image: ${token.text || token.href}]`);
    case "text":
      return token.tokens ? nodes(token.tokens) : token.text.replace(/&(amp|lt|gt|quot|nbsp);/g, (_, name) => entities[name]);
    case "escape":
      return token.text;
    default:
      return h("span.plain", token.raw);
  }
}

/** Makes a link that opens an http or https address in a new tab, with no referrer. Any other address is shown as text. */
export function link(address, label) {
  if (!/^https?:\/\//i.test(address)) return h("span", { title: address }, label);
  return h("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }, label);
}
