// The inbox: everything that waits for the user's attention. The navigation shows its size, and the overview shows its items.

import { bus, get, emit, scope } from "./api.js";
import { keepFresh } from "./live.js";
import { awaitsApproval, closed } from "./format.js";

const dismissedKey = "dispatch.dismissed";
const week = 7 * 86400000;

const dismissed = () => JSON.parse(localStorage.getItem(dismissedKey)) ?? [];
addEventListener("storage", ({ key }) => key === dismissedKey && emit("changed"));

/** Hides an item from this browser's inbox. */
export function dismiss(id) {
  localStorage.setItem(dismissedKey, JSON.stringify([...dismissed().slice(-2000), id]));
  emit("acted");
}

/** Lists the items of the inbox, the most urgent first. `runs` must be sorted newest first. */
function inboxItems(approvals, runs, goals, incidents, pulls) {
  // An agent's later run in a space supersedes its failure there, and only a later plan supersedes its plan.
  const threads = Map.groupBy(
    runs.filter((run) => !run.spawnedBy),
    (run) => run.spaceId + run.agentId,
  );
  const latest = [...threads.values()].map(([run]) => run).filter(closed);
  const plans = [...threads.values()].flatMap((thread) => thread.find((run) => run.plan || run.proposal) ?? []);
  const gaveUp = goals.filter((goal) => ["failed", "budgetExhausted"].includes(goal.status));
  // A failed round shows as its pull request, which is stuck.
  const rounds = new Set(pulls.filter(({ rounds }) => rounds > 0).map(({ runId }) => runId));
  const hidden = new Set(dismissed());
  return [
    ...approvals.map((approval) => ({ id: approval.id, approval })),
    ...plans.filter(awaitsApproval).map((run) => ({ id: run.id, plan: run })),
    ...latest
      .filter((run) => !run.delivered && !run.stoppedBy && !run.goalId && !rounds.has(run.id))
      .map((run) => ({ id: run.id, failure: run })),
    ...gaveUp.map((goal) => ({ id: `${goal.id}-${goal.epoch}`, goal })),
    ...pulls
      .filter(({ status }) => status === "stuck" || status === "ready")
      .map((pull) => ({ id: `${pull.id}-${pull.status}-${pull.head}-${pull.rounds}`, pull })),
    ...incidents.filter(({ time }) => Date.now() - new Date(time) < week).map((incident) => ({ id: incident.id, incident })),
  ].filter(({ id }) => !hidden.has(id));
}

/** The inbox as it was last read: its items in `needed`, the runs of the last week in `runs`, and their `workspace`. */
let current;

/** Adds the space and the task of the run that asks. That run is fetched by id, because it may be in another workspace. */
async function withContext(approval) {
  const known = current?.needed.find(({ id }) => id === approval.id)?.approval;
  if (known) return known;
  const { spaceName, task } = await get(`runs/${approval.runId}`);
  return { ...approval, context: `in ${spaceName}: ${task}` };
}

/** Keeps the inbox up to date. It does so in a hidden tab too, because the tab's title shows the count. */
export function keepInboxFresh(signal) {
  const refresh = async () => {
    const { workspace } = scope;
    const [approvals, runs, goals, incidents, pulls] = await Promise.all([
      get("approvals").then((all) => Promise.all(all.map(withContext))),
      get("runs", { since: "7d", limit: 200 }),
      get("goals"),
      get("incidents"),
      get("pull-requests"),
    ]);
    current = { needed: inboxItems(approvals, runs, goals, incidents, pulls), runs, workspace };
    emit("inbox");
  };
  return keepFresh(signal, refresh, { evenHidden: true });
}

/** Calls show with the inbox as soon as it is known, and each time that it has been read again. */
export function watchInbox(signal, show) {
  if (current) show(current);
  bus.addEventListener("inbox", () => show(current), { signal });
}
