// Small components that several pages use.

import { fill, h, list } from "./dom.js";
import { keepDraft } from "./drafts.js";
import { inConsoleWords } from "./wording.js";
import { cost, isRetried, listed, microsPerCent, outcomeLabel, duration, waitReason } from "./format.js";

export const runPage = (id) => `#/runs/${id}`;
export const reviewPage = (id) => `${runPage(id)}/review`;
export const spacePage = (id) => `#/spaces/${id}`;

export const badge = ([text, tone]) => h(`span.badge.${tone}`, text);
export const heading = (title, ...rest) => h("header.heading", h("h1", title), rest);

/** Renders one of Dispatch's own messages, in which backticks mark code. Its remedy names the console's controls. */
export const prose = (text = "") =>
  inConsoleWords(text)
    .split(/`([^`\n]+)`/)
    .map((part, i) => (i % 2 ? h("code", part) : part));

/** Shows the first two letters of a name, on a colour that is derived from the name. */
export function avatar(name) {
  const element = h("span.avatar", { "aria-hidden": "true" }, [...name].slice(0, 2).join(""));
  element.style.setProperty(
    "--hue",
    [...name].reduce((hash, letter) => (hash * 47 + letter.codePointAt(0)) % 360, 0),
  );
  return element;
}

const age = (time) => `${duration(Date.now() - new Date(time))} ago`;
export const ago = (time) => h("time", { datetime: time, title: new Date(time).toLocaleString() }, age(time));
setInterval(() => {
  if (!document.hidden) for (const time of document.querySelectorAll("time")) time.textContent = age(time.dateTime);
}, 5000);

/** Shows a message in a corner for a few seconds. */
export function toast(text, tone = "quiet") {
  const element = h(`.toast.${tone}`, { onclick: () => element.remove() }, prose(text));
  document.querySelector(".toasts")?.append(element);
  setTimeout(() => element.remove(), ["bad", "warn"].includes(tone) ? 15000 : 5000);
}

/** Wraps an event handler. Events are ignored while it is still running, and its error is shown as a toast. */
export function action(act) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    // The second click of a double click is ignored. It could hit the next card, which moves up when this one is removed.
    if (busy || event.detail > 1) return;
    busy = true;
    try {
      await act(event);
    } catch (error) {
      toast(error.message, "bad");
    }
    busy = false;
  };
}

export const button = (label, act, look = "") => h(`button.${look}`, { type: "button", onclick: action(act) }, label);
export const field = (label, control) => h("label.field", h("span", label), control);

/** Makes a select element. Each option is [value, label]. */
export const select = (attributes, options, chosen) =>
  h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/**
 * Shows a modal form. It closes once submit has succeeded. If submit throws, it shows the error and keeps what was typed.
 * If it is closed in any other way, what was typed comes back when it is next opened.
 * @param {string} title
 * @param {*} content children, as for h
 * @param {string} [verb] the label of the submit button; without one, the dialog can only be closed
 * @param {(fields: Object<string, string>) => Promise<*>} [submit]
 * @param {{draftKey?: string}} [options] draftKey tells this form from all others. Without it, the title and the page do.
 */
export function dialog(title, content, verb, submit, { draftKey = `${title} ${location.hash.split("?")[0]}` } = {}) {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = action(async () => {
    try {
      fill(problem);
      await submit(Object.fromEntries(new FormData(form)));
      draft.forget();
      element.close();
    } catch (error) {
      fill(problem, prose(error.message));
      if (!element.open && error.message) toast(error.message, "bad");
    }
  });
  const buttons = h(
    ".actions",
    button("Close", () => element.close()),
    verb && h("button.primary", verb),
  );
  const discard = () => {
    draft.forget();
    form.reset();
    for (const menu of form.querySelectorAll("select")) menu.dispatchEvent(new Event("change"));
    discardButton.remove();
  };
  const discardButton = button("Discard the draft", discard, "ghost");
  const form = h("form", { onsubmit }, h("h2", title), content, h("footer", problem, buttons));
  // The browser cannot point at a wrong field while that is folded away.
  form.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
  const draft = keepDraft(form, draftKey);
  if (draft.restored) buttons.prepend(discardButton);
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() }, form);
  document.body.append(element);
  element.showModal();
}

/** Makes a list with a title and a count. Call the element's show(items) to fill or update it. */
export function section(title, empty, render, look = "rows") {
  const total = h("span.total");
  const rows = h(`.${look}`, { "data-empty": "Loading…" });
  const show = (items) => {
    total.textContent = items.length || "";
    rows.dataset.empty = empty;
    list(rows, items, render);
  };
  return Object.assign(h("section", title && h("h2", title, total), rows), { show });
}

/** Shows a run as one row of a list. */
export const runRow = (run) =>
  h(
    "a.row.stop",
    { href: runPage(run.id) },
    h(".state", badge(isRetried(run) ? [`${outcomeLabel(run)[0]}, retried`, "quiet"] : outcomeLabel(run))),
    h(
      ".what",
      h(".title", run.task),
      h(
        ".sub",
        listed(
          run.agentName,
          run.spaceName,
          run.verification,
          run.landed && "landed",
          run.stoppedBy && `stopped by ${run.stoppedBy}`,
          run.deniedActions && `${run.deniedActions.length} denied`,
          run.spawnedBy && "subagent",
          run.attempt > 0 && `attempt ${run.attempt}`,
          run.waitingFor && `waits for ${waitReason(run)}`,
        ),
      ),
    ),
    h(".figures", h("span", cost(run)), h("span.sub", ago(run.createdAt))),
  );

/** Shows how much of a budget is spent. It turns to a warning at 80%. */
export function spendBar(spentMicros, budgetCents) {
  const max = budgetCents * microsPerCent;
  const tone = spentMicros >= max ? "bad" : spentMicros >= 0.8 * max ? "warn" : "live";
  return h(`progress.${tone}`, { value: spentMicros, max, "aria-label": "Spend against budget" });
}
