// Draws one block of a transcript.

import { fill, h } from "./dom.js";
import { codeBlock } from "./highlight.js";
import { markdown } from "./markdown.js";
import { badge, prose, runPage } from "./components.js";
import { outcomeLabel, duration } from "./format.js";

/** The tool arguments that best sum up a call, in order of preference. The first that a call has is shown in its one-line form. */
const summaryArguments = [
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
/** The titles of debug events, by their code. */
const noteTitles = {
  steer: "Steered",
  approvalAsked: "Asked",
  approvalSettled: "Answered",
  guard: "Guard",
  launch: "Launched",
  nudge: "Nudged",
  doomLoop: "Looping",
  wrapUp: "Budget",
  failover: "Failover",
  model: "Model",
  notice: "Not honoured",
  setup: "Setup",
  service: "Service",
  hook: "Hook",
  heldBack: "Held back",
  mcpCall: "MCP",
};
/** The language in which to highlight a tool argument, by its name. */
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
      return toolCallView(block);
    case "sandboxViolation":
      return h(".block.callout.warn", h("strong", "Sandbox violation"), h("p.plain", prose(block.text)));
    case "error":
      return h(".block.callout.bad", h("strong", "Error"), h("p.plain", prose(block.text)));
    case "done":
      return h(".block.end", endView(block));
    default:
      return h(
        ".block.note",
        Object.hasOwn(noteTitles, block.code) && h("strong", noteTitles[block.code]),
        h("span.plain", block.code === "notice" ? prose(block.text) : block.text),
      );
  }
}

/** Shows the last event of a run. A failure is explained above the transcript, so here it only says "Ended". */
function endView({ nextRunId, status, delivered }) {
  if (nextRunId) return h("a", { href: runPage(nextRunId) }, "Goes on in the next attempt →");
  if (status === "error") return "Ended";
  return badge(outcomeLabel({ outcome: delivered ? "delivered" : "not delivered" }));
}

/** Shows a tool call's arguments. Strings are not quoted as JSON, so a command or a file keeps its line breaks and is highlighted. */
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

/** Shows a tool call as one line that can be expanded. The body is drawn on first opening, and stays open while output arrives. */
function toolCallView(block) {
  const given = block.arguments ?? {};
  const summary =
    summaryArguments.map((name) => given[name]).find((value) => value && typeof value === "string") ?? JSON.stringify(given);
  const [mark, tone] = !block.endedAt ? ["●", "live"] : block.isError ? ["✗", "bad"] : ["✓", "good"];
  const took = new Date(block.endedAt) - new Date(block.time);
  const body = h(".body");
  const drawBody = () => fill(body, argumentsView(given), block.text && h("pre.output", block.text.slice(-maxOutput)));
  const ontoggle = ({ target }) => {
    block.open = target.open;
    if (block.open && !body.firstChild) drawBody();
  };
  if (block.open) drawBody();
  return h(
    "details.block.call",
    { open: block.open, ontoggle },
    h(
      "summary.stop",
      h(`span.mark.${tone}`, mark),
      h("strong", block.name),
      h("code", summary.slice(0, 300)),
      took >= 1000 && h("span.sub", duration(took)),
    ),
    body,
  );
}
