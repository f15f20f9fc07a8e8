// @ts-check
// The dialog that starts a run, with every option that a run takes.

import { get, post, scope } from "./api.js";
import { attachmentTray } from "./attachments.js";
import { checkCommand } from "./commands.js";
import { h } from "./dom.js";
import { button, dialog, field, select, spacePage, toast } from "./components.js";
import { environmentFields, environmentOf } from "./environment.js";
import {
  attemptsField,
  checkbox,
  dollarsField,
  effortField,
  folded,
  limitsOf,
  memoryField,
  modelField,
  modes,
  silenceField,
  textField,
  words,
} from "./fields.js";
import { describeNewGoal } from "./format.js";
import { comparePage } from "./pages/compare.js";
import { repoField } from "./start-dialogs.js";

/** @typedef {import("./types.js").Fields} Fields */
/** @typedef {import("./types.js").Run} Run */

const programs = [
  ["", "The agent's own"],
  ["builtin", "Built-in"],
  ["claude", "Claude Code"],
  ["acp", "An ACP agent"],
];

/** @param {string} text */
const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

/**
 * Reads "12", "#12" or the web address of an issue or a pull request.
 * @param {string} text
 * @param {string} label the field's
 * @returns {{number?: number, repo?: string}}
 */
function forgeItem(text, label) {
  if (!text.trim()) return {};
  const match = text
    .trim()
    .match(/^(?:#?|(https?:\/\/.+?)\/(?:-\/)?(?:issues|work_items|pulls?|merge_requests)\/)([1-9]\d{0,8})(?:[/#?].*)?$/);
  if (!match) throw new Error(`${label} takes a number, or its web address.`);
  return { number: Number(match[2]), repo: match[1] };
}

/** Reads the fields that say where the work starts. @param {Fields} fields */
function startOf(fields) {
  const issue = forgeItem(fields.issue, "Issue");
  const pull = forgeItem(fields.pullRequest, "Pull request");
  const locations = lines(`${issue.repo ?? pull.repo ?? fields.repo}\n${fields.moreRepos}`);
  const source = {
    includeChanges: Boolean(fields.includeChanges),
    carry: words(fields.carry ?? ""),
    setup: fields.setup?.trim(),
  };
  if (!locations.length && (source.includeChanges || source.carry.length || source.setup))
    throw new Error("Fill in Repo: a setup command, uncommitted changes and ignored folders belong to a repo.");
  const repos = locations.map((location) => ({ location, ...source }));
  return { repos, issue: issue.number, pullRequest: pull.number, ref: fields.ref.trim(), space: fields.space.trim() };
}

/** @param {string} text */
function schemaOf(text) {
  try {
    return text.trim() ? JSON.parse(text) : undefined;
  } catch (error) {
    throw new Error(`The schema of the result is not JSON: ${error.message}`, { cause: error });
  }
}

/** @param {Fields} fields */
const requestOf = (fields) => ({
  ...scope,
  ...startOf(fields),
  ...limitsOf(fields),
  ...environmentOf({ env: fields.env, secrets: fields.secrets, forward: fields.forward }),
  prompt: fields.prompt.trim() && fields.prompt,
  agent: fields.agent,
  mode: fields.mode,
  effort: fields.effort,
  fallbacks: words(fields.fallbacks),
  check: fields.check.trim(),
  noCheck: Boolean(fields.noCheck),
  approvals: fields.approvals ? "wait" : "",
  outputSchema: schemaOf(fields.outputSchema),
  adapter: fields.adapter,
  command: fields.command.match(/"[^"]*"|'[^']*'|\S+/g)?.map((word) => word.replace(/^(["'])(.*)\1$/, "$2")),
  credential: fields.credential.trim(),
});

/** Tells the user of warnings, each once. @param {(string | undefined)[]} notes */
function warn(notes) {
  const text = [...new Set(notes.filter(Boolean))].join(" ");
  if (text) toast(text, "warn");
}

/**
 * Starts an attempt set and opens its ranking, if the fields "model" and "attempts" ask for several runs. Otherwise it calls startOne.
 * @param {object} request
 * @param {Fields} fields
 * @param {(request: object) => Promise<void>} startOne
 */
export async function startOneOrSeveral(request, { model, attempts }, startOne) {
  const models = words(model);
  if (models.length < 2 && Number(attempts) < 2) return startOne({ ...request, model: models[0] });
  /** @type {import("./pages/compare.js").Ranking} */
  const { set, entries } = await post("attempts", { request: { ...request, models, attempts: Number(attempts) } });
  warn(entries.flatMap(({ run }) => run.warnings));
  location.assign(comparePage(set.runIds[0]));
}

/** Sends a task as a message, and opens its space. @param {object} request */
async function sendTask(request) {
  /** @type {{spaceId: string, note?: string, goal?: object, runs?: Run[], warnings?: string[]}} */
  const { spaceId, note, goal, runs = [], warnings = [] } = await post("messages", { request });
  warn([note, goal && describeNewGoal(goal), ...warnings, ...runs.flatMap((run) => run.warnings)]);
  location.assign(spacePage(spaceId));
}

/** Makes the fields that most runs do without. A member may not reach into the server's files. @param {boolean} isOwner */
const rareFields = (isOwner) => [
  folded(
    "Issue, pull request or branch",
    h(".pair", textField("Issue", "issue", "Number or address"), textField("Pull request", "pullRequest", "Number or address")),
    h("p.sub", "An issue becomes the task. A pull request is reviewed, or worked on in chat mode."),
    h(".pair", textField("Branch, tag or commit", "ref", "The repo's current one"), textField("Space", "space", "A new one")),
    field("More repos", h("textarea", { name: "moreRepos", rows: 1, placeholder: "One to a line" })),
    isOwner && [
      h(
        ".pair",
        textField("Setup command", "setup", "As in npm ci"),
        textField("Ignored folders to copy", "carry", "As in node_modules"),
      ),
      checkbox("Carry over the checkout's uncommitted changes", "includeChanges"),
    ],
  ),
  folded(
    "Attempts and fallbacks",
    h(".pair", attemptsField(), textField("Fallbacks", "fallbacks", "Models, clouds or credentials", { list: "models" })),
    h("p.sub", "Several attempts, or several models, run side by side under the one budget, and are ranked."),
  ),
  folded(
    "Limits and result",
    h(".pair", silenceField(), memoryField()),
    checkbox("Go without the repo's check", "noCheck"),
    checkbox("Wait for approvals even if the console is closed", "approvals"),
    field("Schema of the result", h("textarea", { name: "outputSchema", rows: 2, placeholder: "A JSON Schema" })),
  ),
  folded(
    "Program and credential",
    h(
      ".pair",
      field("Program", select({ name: "adapter" }, programs)),
      textField("ACP agent", "command", "opencode, gemini, codex…"),
    ),
    textField("Stored credential", "credential", "Its name"),
  ),
  environmentFields(),
];

async function askForRun() {
  /** @type {[{name: string}[], import("./types.js").Viewer, unknown]} */
  const [agents, viewer, repo] = await Promise.all([get("agents"), get("viewer"), repoField()]);
  const task = field("Task", h("textarea", { name: "prompt", rows: 4, placeholder: "What should be done?" }));
  const draftKey = `New run ${scope.workspace}`;
  const tray = attachmentTray(draftKey);
  tray.takeFrom(task);
  const content = [
    task,
    h(".attach", tray.picker, tray.chips),
    repo,
    h(
      ".pair",
      field("Agent", select({ name: "agent" }, [["", "Default, or as mentioned"], ...agents.map(({ name }) => [name, name])])),
      field("Mode", select({ name: "mode" }, [["", "Default"], ...modes])),
    ),
    h(".pair", modelField("The agent's own, or several"), effortField("The agent's own")),
    h(".pair", textField("Check", "check", "As in make test"), dollarsField("Budget in dollars", "The repo's own")),
    h("div", rareFields(Boolean(viewer.owner))),
  ];
  /** @param {Fields} fields */
  async function start(fields) {
    const request = requestOf(fields);
    if (!request.prompt && !request.issue) throw new Error("Write a task, or name an issue.");
    await checkCommand(fields.prompt);
    await tray.sendWith((attachments) => startOneOrSeveral({ ...request, attachments }, fields, sendTask));
  }
  dialog("New run", content, "Start the run", start, { draftKey });
}

/** @param {string} [label] */
export const newRun = (label = "New run") => button(label, askForRun, "primary");
