// @ts-check
// The cards of comments and findings, and the one message in which all comments go to the agent.

import { h } from "../dom.js";
import { markdown } from "../markdown.js";
import { badge, button, dialog, field, toast } from "../components.js";
import { plural } from "../format.js";

/**
 * @typedef {import("./draft.js").Comment} Comment
 * @typedef {import("./draft.js").Draft} Draft
 * @typedef {{severity: string, title: string, detail?: string, path?: string, line?: number, by: string}} Finding
 */

const maxQuotedLines = 40;
/** @type {Record<string, string>} */
const severityTones = { critical: "bad", major: "bad", minor: "warn", nit: "quiet" };

/** Names the lines of a comment, as in "lines 3-5". @param {Comment} comment */
function linesOf({ side, from, to }) {
  if (!side) return "the whole file";
  const numbers = from === to ? `line ${to}` : `lines ${from}-${to}`;
  return side === "before" ? `removed ${numbers}` : numbers;
}

/** Runs a change to a draft, and tells the user if it could not be stored. @param {() => void} change */
export function store(change) {
  try {
    change();
  } catch (error) {
    if (!document.querySelector(".toast.bad")) toast(error.message, "bad");
  }
}

/**
 * Makes the card in which a comment is written. Each key that is typed is stored.
 * @param {Comment} comment
 * @param {Draft} draft
 * @param {(removed: boolean) => void} leave called when the user is done with it
 * @param {boolean} adrift the lines that it was written on are not in view, so the card quotes them
 */
export function commentCard(comment, draft, leave, adrift) {
  const discard = () => {
    draft.remove([comment]);
    leave(true);
  };
  const oninput = () => {
    comment.text = box.value;
    store(() => draft.put(comment));
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const isDone = event.key === "Escape" || (event.key === "Enter" && (event.ctrlKey || event.metaKey));
    if (!isDone || event.isComposing) return;
    event.preventDefault();
    if (box.value.trim()) leave(false);
    else discard();
  };
  const label = `Comment on ${linesOf(comment)}`;
  const box = h(
    "textarea",
    { rows: 2, "aria-label": label, placeholder: "What should change?", oninput, onkeydown },
    comment.text,
  );
  return h(
    ".remark.comment",
    { "data-comment": comment.id },
    h("header", badge(["draft", "accent"]), h("span.sub.what", label), button("Delete", discard, "ghost")),
    adrift && comment.quote && h("pre", comment.quote.slice(0, maxQuotedLines).join("\n")),
    box,
  );
}

/** @param {Finding} finding @param {(text: string) => void} [pass] turns the finding into a comment */
export const findingCard = ({ severity, title, detail, by }, pass) =>
  h(
    `.remark.finding.stop.${severityTones[severity]}`,
    { tabindex: -1 },
    h(
      "header",
      badge([severity, severityTones[severity]]),
      h("span.what", h("strong", title), " ", h("span.sub", by)),
      pass && button("Add to my comments", () => pass([title, detail].filter(Boolean).join("\n\n")), "ghost"),
    ),
    detail && markdown(detail),
  );

/** Puts code in a Markdown fence that nothing in the code can close. @param {string[]} lines */
function fenced(lines) {
  const code = lines.slice(0, maxQuotedLines).join("\n");
  const longest = Math.max(2, ...(code.match(/`+/g) ?? []).map((run) => run.length));
  const fence = "`".repeat(longest + 1);
  const more = lines.length > maxQuotedLines ? `\n(and ${plural(lines.length - maxQuotedLines, "more line")})` : "";
  return `${fence}\n${code}\n${fence}${more}`;
}

/** How the message starts, and so the task of the run that takes it. */
export const opening = "Address the review of: ";

/**
 * Words the message. It starts with words of its own, so that a comment that starts with a slash is not taken for a command.
 * @param {string} subject
 * @param {string} overall
 * @param {Comment[]} comments
 */
function message(subject, overall, comments) {
  const part = (/** @type {Comment} */ comment) => {
    const heading = `### ${JSON.stringify(comment.path)}, ${linesOf(comment)}`;
    return [heading, comment.quote && fenced(comment.quote), comment.text.trim()].filter(Boolean).join("\n");
  };
  const closing = "Deal with each comment, and say so if you disagree with one.";
  return [opening + subject, overall.trim(), ...comments.map(part), closing].filter(Boolean).join("\n\n");
}

/**
 * Shows all that is about to be sent, and sends it. The draft is cleared only once the server has the message.
 * @param {Draft} draft
 * @param {{agentName: string, subject: string}} work
 * @param {(text: string) => Promise<void>} send
 * @param {() => void} redraw called when comments have left the draft
 */
export function askToSend(draft, { agentName, subject }, send, redraw) {
  draft.reload();
  let comments = draft.written;
  const oninput = () => store(() => draft.setOverall(box.value));
  const box = h("textarea", { rows: 3, placeholder: "Optional", oninput }, draft.saved.overall);
  const row = (/** @type {Comment} */ comment) => {
    const remove = () => {
      draft.remove([comment]);
      comments = comments.filter((other) => other !== comment);
      element.remove();
      box.focus();
      redraw();
    };
    const about = h(".what", h(".sub", h("code", comment.path), `, ${linesOf(comment)}`), h("p.plain", comment.text));
    const element = h(".row", about, button("Delete", remove, "ghost"));
    return element;
  };
  const content = [
    field("About the work as a whole", box),
    h(".rows.scroll.outgoing", { tabindex: 0, "data-empty": "To comment on a line, click its number." }, comments.map(row)),
  ];
  dialog(`Send your review to ${agentName}`, content, "Send as one message", async () => {
    if (!comments.length && !box.value.trim()) throw new Error("There is nothing to send: write a comment first.");
    await send(message(subject, box.value, comments));
    draft.remove(comments);
    draft.setOverall("");
    redraw();
  });
}
