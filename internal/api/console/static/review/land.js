// @ts-check
// The dialogs that land a run's work, and that open a pull request for it.

import { RequestError, get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { link } from "../markdown.js";
import { button, dialog, field, prose, runPage, select, toast } from "../components.js";
import { cents, checkbox, dollarsField, folded, textField } from "../fields.js";
import { shortId } from "../format.js";

/**
 * @typedef {{id: string, subject: string, delivered: boolean, outcome: string, agentName: string}} Run
 * @typedef {{repo: string, checkout: string, branch: string}} Target
 *
 * @typedef {object} LandResult
 * @property {"landed" | "conflict" | "failed"} outcome
 * @property {(Target & {commit?: string, already?: boolean})[]} [repos]
 * @property {Target & {paths: string[], resolution?: object}} [conflict]
 * @property {string} [problem]
 * @property {string} [output]
 * @property {string[]} [warnings]
 */

const methods = [
  ["merge", "Merge"],
  ["rebase", "Rebase the agent's commits"],
  ["squash", "Squash into one commit"],
  ["uncommitted", "Only change the files"],
];
const merges = [
  ["", "Leave it to a person"],
  ["merge", "Merge it"],
  ["squash", "Squash and merge it"],
  ["rebase", "Rebase and merge it"],
];
const maxListedConflicts = 20;

/** Words the command that does the same as the button. @param {Run} run @param {string} method */
const landCommand = (run, method) =>
  ["dispatch land", shortId(run.id), method !== "merge" && `--${method}`, !run.delivered && "--force"].filter(Boolean).join(" ");

/** @param {Run} run */
const undeliveredWarning = ({ delivered, outcome }) =>
  !delivered && h(".callout.warn", h("p", `This run did not deliver (${outcome}), so its work may be incomplete.`));

/** @param {string} command */
function commandView(command) {
  const copy = button("Copy", async () => {
    await navigator.clipboard.writeText(command);
    copy.textContent = "Copied";
  });
  return h(".actions.command", h("pre.what", command), navigator.clipboard && copy);
}

/** @param {string} clause one of the server's messages, which start in lower case */
const sentence = (clause) => prose(`${clause.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1))}.`);

/**
 * Asks how to land the work, and lands it. If the server cannot, the dialog says why and gives the command.
 * @param {Run} run
 * @param {number} edit the edit of the work that the page shows
 */
export async function askToLand(run, edit) {
  const command = h("div");
  const method = select({ name: "method", onchange: showMethod }, methods);
  const message = field(
    "Message",
    h("textarea", { name: "message", rows: 2, placeholder: "From the task and the agent's commits" }),
  );
  function showMethod() {
    message.hidden = !["merge", "squash"].includes(method.value);
    fill(command, commandView(landCommand(run, method.value)));
  }
  showMethod();
  const undelivered = undeliveredWarning(run);

  /** @type {Target[]} */
  let targets;
  try {
    targets = await get(`runs/${run.id}/land`, { edit });
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    const why = h("p", "The server cannot land this work. ", sentence(error.message));
    return dialog("Land this work", [
      why,
      undelivered,
      field("How", method),
      h("p.sub", "Open a pull request instead, or run this in a terminal, in your checkout:"),
      command,
    ]);
  }

  const outcome = h(".verdict", { role: "status" });
  const content = [
    undelivered,
    targets.map(({ checkout, branch }) => h("p", "Onto ", h("strong", branch), " in ", h("code", checkout))),
    field("How", method),
    message,
    h(
      "p.sub",
      "Your own git makes the commit, so your signing applies, and your hooks run outside the sandbox, on the landed files.",
    ),
    outcome,
  ];
  dialog("Land this work", content, run.delivered ? "Land" : "Land all the same", async (fields) => {
    const branches = Object.fromEntries(targets.map(({ repo, branch }) => [repo, branch]));
    const text = message.hidden ? "" : fields.message.trim();
    const body = { method: fields.method, subject: run.subject, message: text, force: !run.delivered, branches, edit };
    fill(outcome, h("p.sub", "Landing…"));
    /** @type {LandResult} */
    const result = await post(`runs/${run.id}/land`, body).finally(() => fill(outcome));
    if (result.outcome === "landed") return dialog("Landed", [landedView(result), outputView(result)]);
    fill(outcome, landedView(result), result.conflict ? conflictView(run, result) : failureView(result, command));
    // The dialog may have been closed during a slow hook.
    if (!outcome.isConnected) toast(`The work was not landed: ${result.problem}`, "bad");
    throw new Error(""); // This keeps the dialog open.
  });
}

/** @param {LandResult} result */
function landedView({ repos = [], warnings = [] }) {
  const say = (/** @type {LandResult["repos"][number]} */ { checkout, branch, commit, already }) => {
    if (already) return [h("strong", branch), " in ", h("code", checkout), " has this work already."];
    if (!commit) return ["The work is in the files of ", h("code", checkout), ", uncommitted."];
    return [h("strong", branch), " in ", h("code", checkout), " is now at ", h("code", shortId(commit)), "."];
  };
  return [repos.map((repo) => h("p", say(repo))), warnings.map((warning) => h("p.sub", prose(warning)))];
}

/** Shows what git and the hooks printed, without their colour codes. @param {LandResult} result */
// oxlint-disable-next-line no-control-regex
const outputView = ({ output }) => output && h("pre.scroll", output.replace(/\x1b\[[\d;]*[A-Za-z]/g, ""));

/** @param {LandResult} result @param {HTMLElement} command */
const failureView = (result, command) =>
  h(
    ".callout.bad",
    h("strong", result.repos ? "The other repos were not landed" : "Nothing was landed"),
    h("p", sentence(result.problem)),
    outputView(result),
    /passphrase|gpg|sign/i.test(result.problem + result.output) && [
      h("p.sub", "The server cannot ask for a passphrase. If your key needs one, unlock it in your ssh or gpg agent, or run:"),
      command,
    ],
  );

/** @param {Run} run @param {LandResult} result */
function conflictView(run, { conflict: { checkout, branch, paths, resolution } }) {
  const resolve = async () => location.assign(runPage((await post("runs", { request: resolution })).id));
  const more = paths.length - maxListedConflicts;
  return h(
    ".callout.warn",
    h("strong", "Nothing was landed"),
    h("p", "The work conflicts with ", h("strong", branch), " in ", h("code", checkout), ":"),
    h(
      "ul",
      paths.slice(0, maxListedConflicts).map((path) => h("li", h("code", path))),
      more > 0 && h("li", `and ${more} more`),
    ),
    resolution
      ? [
          h("p.sub", "The agent can resolve that in a new space, from your branch. Then review that run, and land it."),
          h(".actions", button(`Have ${run.agentName} resolve it`, resolve)),
        ]
      : h("p.sub", prose(`It has edits made by hand or by a sync, so merge it yourself after \`dispatch fetch ${shortId(run.id)}\`.`)),
  );
}

/** @param {Run} run @param {string[]} repos the names of those that the run changed */
export function askForPullRequest(run, repos) {
  const content = [
    undeliveredWarning(run),
    h("p", "This pushes the work to a branch on the repo's code host, and opens a pull request from it."),
    repos.length > 1 &&
      field(
        "Repo",
        select(
          { name: "repo" },
          repos.map((name) => [name, name]),
        ),
      ),
    field("Title", h("input", { name: "title", value: run.subject })),
    checkbox("As a draft", "draft"),
    folded(
      "Base, limits and merging",
      h(
        ".pair",
        textField("Base branch", "base", "The one it started from"),
        field("Once green and approved", select({ name: "merge" }, merges)),
      ),
      h(
        ".pair",
        dollarsField("Budget for fixes, in dollars", "The usual"),
        textField("Rounds of fixes", "rounds", "The usual", { type: "number", min: 1 }),
      ),
      checkbox("Publish commits that the base lacks", "force"),
    ),
  ];
  const verb = run.delivered ? "Push and open it" : "Push it all the same";
  dialog("Open a pull request", content, verb, async ({ repo, title, draft, base, merge, budget, rounds, force }) => {
    const terms = { base: base.trim(), merge, budgetCents: cents(budget), maxRounds: Number(rounds) };
    const body = {
      run: run.id,
      repo,
      title: title.trim().replace(/\s+/g, " "),
      draft: Boolean(draft),
      force: Boolean(force) || !run.delivered,
      ...terms,
    };
    const { url, number } = await post("pull-requests", body);
    const progress = h("p", h("a", { href: "#/pulls" }, "Follow it among the pull requests"));
    if (url) dialog(`Pull request #${number} is open`, [h("p", link(url, url)), progress]);
    else dialog("The push has not finished yet", progress);
  });
}
