// Builds DOM elements. Strings become text nodes or attribute values and are never parsed as HTML, so no text can inject markup.

/**
 * Makes an element, as in h("a.card", { href, onclick }, ...children). The tag defaults to div.
 * The object of attributes is optional. Children may be nested in arrays, and falsy ones are skipped.
 * @template {string} Selector
 * @param {Selector} selector a tag and classes
 * @param {...unknown} rest
 * @returns {import("./types.js").ElementOf<Selector>}
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = build(document.createElement(tag || "div"), rest);
  element.classList.add(...classes.filter(Boolean));
  return element;
}

/** Makes an SVG element, with attributes and children as for h. */
export const svg = (tag, ...rest) => build(document.createElementNS("http://www.w3.org/2000/svg", tag), rest);

function build(element, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, rest);
}

/** Replaces an element's children, and returns the element. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** What draw and list last put into each element. */
const drawn = new WeakMap();

/** Renders data into an element, unless it is the same data as last time. Skipping keeps the user's focus, selection and typing. */
export function draw(element, data, render) {
  const state = JSON.stringify(data);
  if (drawn.get(element) !== state) fill(element, render(data));
  drawn.set(element, state);
}

/**
 * Renders one child for each item, and reuses the children of items that have not changed.
 * @template Item
 * @param {HTMLElement} element
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} render
 * @param {(item: Item) => string} [stateOf] a key that changes whenever the item must be rendered again
 */
export function list(element, items, render, stateOf = JSON.stringify) {
  const before = drawn.get(element) ?? new Map();
  const after = new Map(items.map((item) => [stateOf(item), item]));
  for (const [state, item] of after) after.set(state, before.get(state) ?? render(item));
  const kept = new Set(after.values());
  const focused = [...element.children].findIndex((child) => child.contains(document.activeElement) && !kept.has(child));
  for (const child of [...element.children]) if (!kept.has(child)) child.remove();
  let next = element.firstChild;
  for (const child of kept) {
    if (child === next) next = next.nextSibling;
    else element.insertBefore(child, next);
  }
  // If the focused row was removed, focus goes to the row that took its place. It never goes to a button in that row,
  // because a second press of Enter would then approve something that the user has not read.
  const replacement = element.children[focused];
  (replacement?.querySelector(":scope > summary") ?? replacement)?.focus({ preventScroll: true });
  drawn.set(element, after);
}

/** Runs a change to a scrolling element's content. If the user had scrolled to the end, the element stays scrolled to the end. */
export function stickToEnd(scroller, change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}
