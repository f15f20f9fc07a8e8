// Builds the page. A string only ever becomes a text node or an attribute's value.

/** h("a.card", { href, onclick }, ...children) makes an element. Attributes may be left out, and empty children are. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = build(document.createElement(tag || "div"), rest);
  element.classList.add(...classes.filter(Boolean));
  return element;
}

/** svg is h for the elements of a drawing. */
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

/** fill replaces an element's children. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const drawn = new WeakMap();

/** draw fills an element anew only if its data has changed, so that a refresh disturbs no focus, selection or typing. */
export function draw(element, data, render) {
  const state = JSON.stringify(data);
  if (drawn.get(element) !== state) fill(element, render(data));
  drawn.set(element, state);
}

/** list is draw for a series: each item keeps its element for as long as it is unchanged. */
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
  // Focus moves to the row, and never to a button: a second Enter must not approve the next thing.
  const heir = element.children[focused];
  (heir?.querySelector(":scope > summary") ?? heir)?.focus({ preventScroll: true });
  drawn.set(element, after);
}

/** stickToEnd runs a change, and keeps a scrolling element at its end if the reader was there. */
export function stickToEnd(scroller, change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}
