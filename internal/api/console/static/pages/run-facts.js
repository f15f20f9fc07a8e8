// What a run's log says: how it ended, what it cost, and which runs it is related to.

import { attached } from "../attachments.js";
import { changes } from "../diff.js";
import { h } from "../dom.js";
import { notices } from "../environment.js";
import { codeBlock } from "../highlight.js";
import { leftOut } from "../left-out.js";
import { link, markdown } from "../markdown.js";
import { planButtons, planView } from "../inbox-cards.js";
import { remedyView } from "../remedies.js";
import { ago, badge, prose, runPage } from "../components.js";
import {
  awaitsApproval,
  closed,
  cost,
  count,
  dollars,
  listed,
  outcomeLabel,
  plural,
  shortId,
  spaced,
  duration,
  waitReason,
} from "../format.js";

const callout = (tone, title, ...body) => h(`.callout.${tone}`, h("strong", title), body);

const finding = ({ severity, title, detail, path, line }) =>
  h("li", h("strong", severity), ` ${title} `, path && h("code", line ? `${path}:${line}` : path), detail && markdown(detail));

function planState(run) {
  if (awaitsApproval(run)) return h(".actions", planButtons(run));
  if (run.discardedBy) return h("p.sub", `Discarded by ${run.discardedBy}.`);
  return run.approvedAs && h("p", h("a", { href: run.plan ? runPage(run.approvedAs) : "#/goals" }, "Approved: see the work"));
}

/** Shows the main result of a run: why it did not deliver, or its plan, findings or output. */
export function result(run) {
  const failure = run.status === "completed" ? "It ended, but did not deliver" : run.stoppedBy ? "It was stopped" : "It failed";
  return [
    closed(run) && !run.delivered && callout(outcomeLabel(run)[1], failure, h("p.plain", prose(run.summary)), remedyView(run)),
    run.saveError && callout("bad", "Its work could not be saved", h("p", run.saveError)),
    leftOut(run.id, run.repos),
    notices(run),
    run.check?.output &&
      !run.check.passed &&
      h("details", h("summary", "The end of the check's output"), codeBlock(run.check.output, "plaintext")),
    run.eventsExpired && callout("quiet", "Its transcript has expired", markdown(run.summary)),
    (run.plan || run.proposal) && callout("accent", run.plan ? "Plan" : "Proposal", planView(run), planState(run)),
    run.findings && callout("accent", plural(run.findings.length, "finding"), h("ol", run.findings.map(finding))),
    run.output !== undefined && callout("accent", "Output", codeBlock(JSON.stringify(run.output, null, 2), "json")),
  ];
}

/** Shows the table of a run's details. */
export function facts(run) {
  const rows = {
    "Waits for": waitReason(run),
    Cost: [h("strong", cost(run)), run.subagentCostMicros && h(".sub", `${dollars(run.subagentCostMicros)} by subagents`)],
    Tokens: [
      `${count(run.inputTokens + run.cacheReadTokens + run.cacheWriteTokens)} in, ${count(run.outputTokens)} out`,
      run.cacheReadTokens && h(".sub", `${count(run.cacheReadTokens)} from the cache`),
    ],
    Repos: run.repos?.map((repo) =>
      h("div", `${repo.name} `, repo.insertions + repo.deletions > 0 && changes(repo.insertions, repo.deletions)),
    ),
    Check: run.check
      ? [
          run.check.passed ? "passed " : "failed ",
          h("code", run.check.command),
          Object.entries(run.check.commits ?? {}).map(([repo, commit]) => h(".sub", `${repo} at ${shortId(commit)}`)),
        ]
      : run.verification,
    Landed: run.landed?.map(({ repo, branch, commit, by }) =>
      h("div", commit ? `${branch} at ${shortId(commit)}` : "uncommitted", h(".sub", listed(repo, by))),
    ),
    "Pull requests": run.pullRequests?.map((url) => h("div", link(url, url))),
    Model: [
      run.model,
      run.effort && h(".sub", `${run.effort} effort`),
      run.warnings?.map((warning) => h(".sub", prose(warning))),
    ],
    Fallbacks: run.fallbacks?.map((fallback) => h("div", fallback)),
    "Served by": run.servedBy?.map(({ model, credential, calls, costMicros }) =>
      h("div", model, h(".sub", listed(credential, plural(calls, "call"), dollars(costMicros)))),
    ),
    Adapter: listed(run.adapter, run.command?.join(" "), `${run.mode} mode`),
    "Woken by": listed(spaced(run.wakeReason), run.requestedBy),
    Started: [ago(run.createdAt), run.endedAt && `, for ${duration(new Date(run.endedAt) - new Date(run.createdAt))}`],
    Memory: (run.peakMemoryBytes || run.limits?.memory) && [
      run.peakMemoryBytes && `${count(Math.ceil(run.peakMemoryBytes / 2 ** 20))} MiB at its peak`,
      run.limits?.memory && h(".sub", `limit ${run.limits.memory}`),
    ],
    "CPU time": run.cpuMs && `${count(Math.ceil(run.cpuMs / 100) / 10)}s`,
    Goal: run.goalId && h("a", { href: "#/goals" }, shortId(run.goalId)),
    "Attempt set":
      run.candidate && h("a", { href: `#/compare/${run.id}` }, `${run.candidate.number} of ${run.candidate.of}: compare`),
    "Forked from":
      run.forkedFrom &&
      h("a", { href: runPage(run.forkedFrom.run) }, `${shortId(run.forkedFrom.run)}, step ${run.forkedFrom.step}`),
    "Followed by": run.followedBy && h("a", { href: runPage(run.followedBy) }, shortId(run.followedBy)),
    Attached: attached(run.attachments),
    Sandbox: run.sandbox,
    Trace: run.traceId,
    Host: run.host,
    Denied: run.deniedActions?.map(({ tool, detail, reason }) => h("div", h("code", detail ?? tool), h(".sub", reason))),
  };
  return [
    h("h2", "Details"),
    h(
      "dl.card.facts",
      Object.entries(rows).map(([name, value]) => value && [h("dt", name), h("dd", value)]),
    ),
  ];
}

function lineageTitle(run, depth) {
  if (run.spawnedBy) return run.task;
  if (run.forkedFrom) return `Fork after step ${run.forkedFrom.step}`;
  if (run.replayOf) return "Replay";
  if (depth === 0) return "First attempt";
  if (run.chainId === run.id) return `Retried by ${run.requestedBy}`;
  return `Recovery ${run.attempt}`;
}

/** Shows a run's attempts and subagents as a tree. In `lineage`, each run comes after the one that it came from. */
export function tree(lineage, currentId) {
  if (lineage.length < 2) return null;
  const depths = new Map();
  const row = (run) => {
    const depth = (depths.get(run.parentRunId ?? run.spawnedBy ?? run.forkedFrom?.run ?? run.replayOf) ?? -1) + 1;
    depths.set(run.id, depth);
    const element = h(
      "a.row.branch",
      { href: runPage(run.id), "aria-current": run.id === currentId && "page" },
      h(
        ".what",
        h(".title", depth > 0 && "↳ ", lineageTitle(run, depth)),
        h(".sub", listed(run.spawnedBy && "subagent", cost(run))),
      ),
      badge(outcomeLabel(run)),
    );
    element.style.setProperty("--depth", Math.min(depth, 4));
    return element;
  };
  return [h("h2", "Attempts, subagents and forks"), h(".rows", lineage.map(row))];
}
