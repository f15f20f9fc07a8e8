// Draws one block of a transcript.

import { fill, h } from "./dom.js";
import { codeBlock } from "./highlight.js";
import { markdown } from "./markdown.js";
import { badge, prose, runPage } from "./parts.js";
import { outcome, span } from "./words.js";

const telling = [
  "command",
  "cmd",
  "pattern",
  "query",
  "path",
  "file_path",
  "filePath",
  "url",
  "question",
  "goal",
  "title",
  "prompt",
  "patch",
];
const notes = {
  steer: "Steered",
  approvalAsked: "Asked",
  approvalSettled: "Answered",
  guard: "Guard",
  launch: "Launched",
  nudge: "Nudged",
  doomLoop: "Looping",
  wrapUp: "Budget",
};
const languages = new Map([
  ["command", "bash"],
  ["patch", "diff"],
]);
const maxOutput = 300000;

export function blockView(block) {
  switch (block.type) {
    case "text":
      return h(".block.words", markdown(block.text));
    case "thinking":
      return h(".block.thinking", markdown(block.text));
    case "toolCall":
      return call(block);
    case "sandboxViolation":
      return h(".block.callout.warn", h("strong", "Sandbox violation"), h("p.plain", prose(block.text)));
    case "error":
      return h(".block.callout.bad", h("strong", "Error"), h("p.plain", prose(block.text)));
    case "done":
      return h(
        ".block.end",
        block.nextRunId
          ? h("a", { href: runPage(block.nextRunId) }, "Goes on in the next attempt →")
          : block.status === "error"
            ? "Ended"
            : badge(outcome(block)),
      );
    default:
      return h(".block.note", Object.hasOwn(notes, block.code) && h("strong", notes[block.code]), h("span.plain", block.text));
  }
}

/** argumentsView shows texts as they are, so that a command or a file's content has its lines and its colours. */
function argumentsView(given) {
  if (typeof given !== "object") return codeBlock(String(given));
  const extension = String(given.path ?? given.file_path ?? given.filePath)
    .split(".")
    .pop();
  const view = (name, value) =>
    typeof value === "string"
      ? codeBlock(value, languages.get(name) ?? (value.includes("\n") ? extension : ""))
      : codeBlock(JSON.stringify(value, null, 2), "json");
  return h(
    "dl.facts",
    Object.entries(given).map(([name, value]) => [h("dt", name), h("dd", view(name, value))]),
  );
}

/** call is folded to one line. Its body is drawn when it is opened, and stays open as output arrives. */
function call(block) {
  const given = block.arguments ?? {};
  const gist = telling.map((name) => given[name]).find((value) => value && typeof value === "string") ?? JSON.stringify(given);
  const [mark, tone] = !block.endedAt ? ["●", "live"] : block.isError ? ["✗", "bad"] : ["✓", "good"];
  const took = new Date(block.endedAt) - new Date(block.time);
  const body = h(".body");
  const drawBody = () => fill(body, argumentsView(given), block.text && h("pre.output", block.text.slice(-maxOutput)));
  const ontoggle = ({ target }) => (block.open = target.open) && !body.firstChild && drawBody();
  if (block.open) drawBody();
  return h(
    "details.block.call",
    { open: block.open, ontoggle },
    h(
      "summary.stop",
      h(`span.mark.${tone}`, mark),
      h("strong", block.name),
      h("code", gist.slice(0, 300)),
      took >= 1000 && h("span.sub", span(took)),
    ),
    body,
  );
}
