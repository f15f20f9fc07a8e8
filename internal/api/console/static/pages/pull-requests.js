// @ts-check
// The pull requests that Dispatch looks after, each with its state, rounds and spend, and the repos that it watches.

import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { keepFresh } from "../live.js";
import { ago, badge, button, dialog, field, heading, prose, runPage, section, spacePage, spendBar } from "../components.js";
import { dollars, listed, microsPerCent } from "../format.js";

/**
 * @typedef {object} PullRequest an item of /v1/pull-requests
 * @property {string} id
 * @property {string} title
 * @property {string} repo
 * @property {number} [number]
 * @property {number} [issue]
 * @property {string} [url]
 * @property {boolean} [review]
 * @property {string} status
 * @property {string} [reason]
 * @property {string} [problem]
 * @property {number} rounds
 * @property {number} maxRounds
 * @property {number} spentMicros
 * @property {number} budgetCents
 * @property {string} [merge]
 * @property {string} agentName
 * @property {string} spaceId
 * @property {string} [runId]
 * @property {string} createdAt
 */

/**
 * @typedef {object} Watch an item of /v1/watches
 * @property {string} id
 * @property {string} path
 * @property {string} label
 * @property {string} reviewLabel
 * @property {string} handle
 * @property {string} [merge]
 * @property {string} [problem]
 */

/** @type {Record<string, string>} */
const tones = { working: "live", checking: "live", ready: "good", stuck: "warn", merged: "good", done: "good" };
const finalStates = ["merged", "closed", "done", "stopped"];

/** @param {PullRequest} pull */
export function askToResumePull(pull) {
  const fields = [
    pull.status === "stuck" && h("p", "Whatever failed is tried again, and a push or a merge that waits is approved."),
    field(
      "Budget in all, in dollars",
      h("input", { name: "budget", type: "number", min: 0.01, step: 0.01, value: pull.budgetCents / 100 }),
    ),
    field("Rounds in all", h("input", { name: "rounds", type: "number", min: 1, step: 1, value: pull.maxRounds })),
  ];
  dialog(
    "Resume this pull request",
    fields,
    "Resume",
    ({ budget, rounds }) =>
      post(`pull-requests/${pull.id}/resume`, { budgetCents: Math.round(Number(budget) * 100), maxRounds: Number(rounds) }),
    { draftKey: `Resume ${pull.id}` },
  );
}

/** @param {PullRequest} pull */
function stop(pull) {
  const explanation = h("p", "Its run is stopped, and the pull request stays open on the forge. You can resume it later.");
  dialog("Stop looking after it?", explanation, "Stop", () => post(`pull-requests/${pull.id}/stop`));
}

/**
 * Names a pull request on its forge. The forge chose the address, so only a web address becomes a link.
 * @param {PullRequest} pull
 */
function forgeLink(pull) {
  const name = pull.number ? `${pull.repo}#${pull.number}` : listed(pull.repo, pull.issue && `for issue #${pull.issue}`);
  const isWeb = /^https?:\/\//.test(pull.url ?? "");
  return isWeb ? h("a", { href: pull.url, target: "_blank", rel: "noreferrer" }, name) : name;
}

/** @param {PullRequest} pull */
const pullView = (pull) =>
  h(
    "article.card.goal.stop",
    { tabindex: -1 },
    h(
      "header",
      badge([pull.status, tones[pull.status] ?? "quiet"]),
      h("a.title", { href: spacePage(pull.spaceId), title: pull.title }, pull.review ? `Review: ${pull.title}` : pull.title),
      h("span.sub", ago(pull.createdAt)),
    ),
    h(
      ".spend",
      spendBar(pull.spentMicros, pull.budgetCents),
      h("span.sub", `${dollars(pull.spentMicros)} of ${dollars(pull.budgetCents * microsPerCent)}`),
    ),
    pull.reason && h("p", prose(pull.reason)),
    pull.problem && pull.status !== "stuck" && h("p.problem", "Its last step is being tried again: ", prose(pull.problem)),
    h(
      ".actions",
      h(
        "span.sub.what",
        forgeLink(pull),
        " · ",
        listed(pull.agentName, `round ${pull.rounds} of ${pull.maxRounds}`, pull.merge && "merges when green and approved"),
        pull.runId && [" · ", h("a", { href: runPage(pull.runId) }, "latest run")],
      ),
      ["stuck", "stopped"].includes(pull.status) &&
        button("Resume", () => askToResumePull(pull), pull.status === "stuck" ? "primary" : ""),
      !finalStates.includes(pull.status) && button("Stop", () => stop(pull), "danger"),
    ),
  );

/** @param {Watch} watch */
const watchView = (watch) =>
  h(
    ".row",
    h(".state", badge(watch.problem ? ["failing", "bad"] : ["watched", "live"])),
    h(
      ".what",
      h(".title", watch.path),
      h(
        ".sub",
        listed(
          `label ${watch.label}`,
          `review label ${watch.reviewLabel}`,
          `@${watch.handle}`,
          watch.merge && "merges",
          watch.problem,
        ),
      ),
    ),
  );

/** @param {{root: HTMLElement, signal: AbortSignal}} page */
export function pullRequests({ root, signal }) {
  const open = section("", "None is open. Choose Open pull request when you review a run's work.", pullView, "cards");
  const ended = section("Ended", "None yet.", pullView, "cards");
  const watches = section("Watched repos", "None. In a watched repo, a label or a mention on the forge starts work.", watchView);
  fill(root, heading("Pull requests"), open, watches, ended);
  return keepFresh(signal, async () => {
    /** @type {PullRequest[]} */
    const all = await get("pull-requests");
    open.show(all.filter((pull) => !finalStates.includes(pull.status)));
    ended.show(all.filter((pull) => finalStates.includes(pull.status)));
    watches.show(await get("watches"));
  });
}
