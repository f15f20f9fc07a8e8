// Writes values for people, in the command line's vocabulary.

export const microsPerCent = 10000;

export const shortId = (id) => id.slice(0, 8);
export const count = (n) => n.toLocaleString("en");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const listed = (...parts) => parts.filter(Boolean).join(" · ");
export const dollars = (micros) => `$${(micros / 1e6).toFixed(micros > 0 && micros < 1e5 ? 4 : 2)}`;
export const cost = (usage) => (usage.costEstimated ? "~" : "") + dollars(usage.costMicros);
export const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);

/** spaced turns budgetExceeded into "budget exceeded". */
export const spaced = (name) => name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

export function span(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)}h`;
  return `${Math.floor(seconds / 86400)}d`;
}

const repoNames = (space) => space.repos?.map(({ name, location }) => name ?? location.split("/").pop()).join(", ");
export const aboutSpace = (space) =>
  listed(repoNames(space), `${space.mode} mode`, space.private && "private", space.takeOver && `taken over by ${space.takeOver.by}`);

/** waits leaves out an approval's id, which only the command line needs. */
export const waits = (run) => run.waitingFor?.replace(/^(approval|an answer)(?: to)? [0-9a-f]{8}:/, "$1:");

export const closed = (run) => run.status === "completed" || run.status === "error";
export const canRetry = (run) => run.status === "error" && !run.nextRunId && !run.retriedAs && !run.spawnedBy && !run.goalId;
export const awaitsApproval = (run) => closed(run) && (run.plan || run.proposal) && !run.approvedAs;

/** outcome says in a word or two how a run stands, and in which tone to show that. */
export function outcome(run) {
  if (run.status === "error" && run.stoppedBy) return ["stopped", "quiet"];
  if (run.status === "error") return [run.errorFamily === "unknown" ? "failed" : spaced(run.errorFamily), "bad"];
  if (run.delivered) return ["delivered", "good"];
  if (run.status === "completed") return ["not delivered", "hollow"];
  if (run.paused) return ["paused", "quiet"];
  if (run.status === "pending") return ["pending", "quiet"];
  return ["blocked", "looping", "stalled"].includes(run.liveness) ? [run.liveness, "warn"] : ["running", "live"];
}

const tones = {
  good: ["completed", "done"],
  live: ["active", "working", "inProgress"],
  warn: ["blocked", "budgetExhausted", "runLimitReached", "deadlineReached"],
  bad: ["failed"],
};

/** standing is outcome for the state of an agent, a goal or a ticket. */
export const standing = (state) => [spaced(state), Object.keys(tones).find((tone) => tones[tone].includes(state)) ?? "quiet"];

const limitOutcomes = { runs: "runLimitReached", days: "deadlineReached" };

/** goalStanding is standing for a goal or an orchestration. It tells a limit on runs or days from a spent budget. */
export const goalStanding = (goal) => standing(limitOutcomes[goal.limitReached] ?? goal.status);

/** goalBegun echoes the limits that a new goal was understood to have. */
export const goalBegun = (goal) =>
  listed(
    `The goal may spend ${dollars(goal.budgetCents * microsPerCent)}`,
    goal.maxRuns && `up to ${plural(goal.maxRuns, "run")}`,
    goal.deadline && `until ${new Date(goal.deadline).toLocaleString()}`,
  );
