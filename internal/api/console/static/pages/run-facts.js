// What a run's log says: how it ended, what it cost, and which runs it is related to.

import { changes } from "../diff.js";
import { h } from "../dom.js";
import { codeBlock } from "../highlight.js";
import { leftOut } from "../left-out.js";
import { link, markdown } from "../markdown.js";
import { approvePlan, planView } from "../needs.js";
import { ago, badge, prose, runPage } from "../parts.js";
import { awaitsApproval, closed, cost, count, dollars, listed, outcome, plural, shortId, spaced, span, waits } from "../words.js";

const callout = (tone, title, ...body) => h(`.callout.${tone}`, h("strong", title), body);

const finding = ({ severity, title, detail, path, line }) =>
  h("li", h("strong", severity), ` ${title} `, path && h("code", line ? `${path}:${line}` : path), detail && markdown(detail));

/** result is what a reader must not miss: why a run did not deliver, or what it handed over. */
export function result(run) {
  const failure = run.status === "completed" ? "It ended, but did not deliver" : run.stoppedBy ? "It was stopped" : "It failed";
  return [
    closed(run) &&
      !run.delivered &&
      callout(outcome(run)[1], failure, h("p.plain", prose(run.summary)), run.remedy && h(".sub", markdown(run.remedy))),
    run.saveError && callout("bad", "Its work could not be saved", h("p", run.saveError)),
    leftOut(run.id, run.repos),
    run.eventsExpired && callout("quiet", "Its transcript has expired", markdown(run.summary)),
    (run.plan || run.proposal) &&
      callout("accent", run.plan ? "Plan" : "Proposal", planView(run), awaitsApproval(run) && h(".actions", approvePlan(run))),
    run.findings && callout("accent", plural(run.findings.length, "finding"), h("ol", run.findings.map(finding))),
    run.output !== undefined && callout("accent", "Output", codeBlock(JSON.stringify(run.output, null, 2), "json")),
  ];
}

export function facts(run) {
  const rows = {
    "Waits for": waits(run),
    Cost: [h("strong", cost(run)), run.subagentCostMicros && h(".sub", `${dollars(run.subagentCostMicros)} by subagents`)],
    Tokens: [
      `${count(run.inputTokens + run.cacheReadTokens + run.cacheWriteTokens)} in, ${count(run.outputTokens)} out`,
      run.cacheReadTokens && h(".sub", `${count(run.cacheReadTokens)} from the cache`),
    ],
    Repos: run.repos?.map((repo) =>
      h("div", `${repo.name} `, repo.insertions + repo.deletions > 0 && changes(repo.insertions, repo.deletions)),
    ),
    "Pull requests": run.pullRequests?.map((url) => h("div", link(url, url))),
    Model: run.model,
    Adapter: listed(run.adapter, run.command?.join(" "), `${run.mode} mode`),
    "Woken by": listed(spaced(run.wakeReason), run.requestedBy),
    Started: [ago(run.createdAt), run.endedAt && `, for ${span(new Date(run.endedAt) - new Date(run.createdAt))}`],
    Memory: (run.peakMemoryBytes || run.limits?.memory) && [
      run.peakMemoryBytes && `${count(Math.ceil(run.peakMemoryBytes / 2 ** 20))} MiB at its peak`,
      run.limits?.memory && h(".sub", `limit ${run.limits.memory}`),
    ],
    "CPU time": run.cpuMs && `${count(Math.ceil(run.cpuMs / 100) / 10)}s`,
    Goal: run.goalId && h("a", { href: "#/goals" }, shortId(run.goalId)),
    "Followed by": run.followedBy && h("a", { href: runPage(run.followedBy) }, shortId(run.followedBy)),
    Sandbox: run.sandbox,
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

/** tree takes a lineage, in which each run follows the one that it came from. */
export function tree(lineage, currentId) {
  if (lineage.length < 2) return null;
  const depths = new Map();
  const row = (run) => {
    const depth = (depths.get(run.parentRunId ?? run.spawnedBy) ?? -1) + 1;
    depths.set(run.id, depth);
    const kind = run.spawnedBy
      ? run.task
      : depth === 0
        ? "First attempt"
        : run.chainId === run.id
          ? `Retried by ${run.requestedBy}`
          : `Recovery ${run.attempt}`;
    const element = h(
      "a.row.branch",
      { href: runPage(run.id), "aria-current": run.id === currentId && "page" },
      h(".what", h(".title", depth > 0 && "↳ ", kind), h(".sub", listed(run.spawnedBy && "subagent", cost(run)))),
      badge(outcome(run)),
    );
    element.style.setProperty("--depth", Math.min(depth, 4));
    return element;
  };
  return [h("h2", "Attempts and subagents"), h(".rows", lineage.map(row))];
}
