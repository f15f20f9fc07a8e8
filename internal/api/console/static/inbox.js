// What waits for a person. The navigation counts this list, and the overview shows it.

import { bus, get, tell } from "./api.js";
import { keepFresh } from "./live.js";
import { awaitsApproval, closed } from "./words.js";

const dismissedKey = "dispatch.dismissed";
const week = 7 * 86400000;

const dismissed = () => JSON.parse(localStorage.getItem(dismissedKey)) ?? [];
addEventListener("storage", ({ key }) => key === dismissedKey && tell("changed"));

export function dismiss(id) {
  localStorage.setItem(dismissedKey, JSON.stringify([...dismissed().slice(-2000), id]));
  tell("acted");
}

/** needs lists what is to be decided, the most urgent first. The runs come newest first. */
function needs(approvals, runs, goals, incidents) {
  // An agent's later run in the same space supersedes a plan or a failure.
  const threads = Map.groupBy(
    runs.filter((run) => !run.spawnedBy),
    (run) => run.spaceId + run.agentId,
  );
  const latest = [...threads.values()].map(([run]) => run).filter(closed);
  const gaveUp = goals.filter((goal) => ["failed", "budgetExhausted"].includes(goal.status));
  const hidden = new Set(dismissed());
  return [
    ...approvals.map((approval) => ({ id: approval.id, approval })),
    ...latest.filter(awaitsApproval).map((run) => ({ id: run.id, plan: run })),
    ...latest.filter((run) => !run.delivered && !run.stoppedBy && !run.goalId).map((run) => ({ id: run.id, failure: run })),
    ...gaveUp.map((goal) => ({ id: `${goal.id}-${goal.epoch}`, goal })),
    ...incidents.filter(({ time }) => Date.now() - new Date(time) < week).map((incident) => ({ id: incident.id, incident })),
  ].filter(({ id }) => !hidden.has(id));
}

let current;

/** withContext adds what the run that asks is working on. It may be in any workspace. */
async function withContext(approval) {
  const known = current?.needed.find(({ id }) => id === approval.id)?.approval;
  if (known) return known;
  const { spaceName, task } = await get(`runs/${approval.runId}`);
  return { ...approval, context: `in ${spaceName}: ${task}` };
}

/** fillInbox keeps the inbox up to date, in a hidden tab too, whose title shows the count. */
export function fillInbox(signal) {
  const refresh = async () => {
    const [approvals, runs, goals, incidents] = await Promise.all([
      get("approvals").then((all) => Promise.all(all.map(withContext))),
      get("runs", { since: "7d", limit: 200 }),
      get("goals"),
      get("incidents"),
    ]);
    current = { needed: needs(approvals, runs, goals, incidents), runs };
    tell("inbox");
  };
  return keepFresh(signal, refresh, { evenHidden: true });
}

/** watchInbox hands over what is needed and the week's runs, as soon as they are known and whenever they have been read again. */
export function watchInbox(signal, show) {
  if (current) show(current);
  bus.addEventListener("inbox", () => show(current), { signal });
}
