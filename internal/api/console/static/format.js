// Formats values for people, in the same words as the command line.

/** @typedef {[text: string, tone: string]} Label The text of a badge, and the CSS class that colours it. */

export const microsPerCent = 10000;

export const shortId = (id) => id.slice(0, 8);
export const count = (n) => n.toLocaleString("en");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);

/** Joins the parts that are not empty with dots. */
export const listed = (...parts) => parts.filter(Boolean).join(" · ");

/** Formats millionths of a dollar. An amount under ten cents gets four decimals, so that it does not show as zero. */
export const dollars = (micros) => `$${(micros / 1e6).toFixed(micros > 0 && micros < 1e5 ? 4 : 2)}`;

/** Formats a run's cost, with a tilde if it is an estimate. */
export const cost = (usage) => (usage.costEstimated ? "~" : "") + dollars(usage.costMicros);

/** Shows control and formatting characters as escapes. Otherwise they could make a command, or code, look like something else. */
export const escapeInvisible = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);

/** Turns a name such as budgetExceeded into "budget exceeded". */
export const spaced = (name) => name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

/** Formats a length of time in one unit, as in 45s, 3h or 2d. */
export function duration(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)}h`;
  return `${Math.floor(seconds / 86400)}d`;
}

const repoNames = (space) => space.repos?.map(({ name, location }) => name ?? location.split("/").pop()).join(", ");

/** Describes a space in one line: its repos, its mode, and who has access to it. */
export const describeSpace = (space) =>
  listed(
    repoNames(space),
    `${space.mode} mode`,
    space.private && "private",
    space.takeOver && `taken over by ${space.takeOver.by}`,
  );

/** Says what a run is waiting for. It leaves out an approval's id, which only the command line needs. */
export const waitReason = (run) => run.waitingFor?.replace(/^(approval|an answer)(?: to)? [0-9a-f]{8}:/, "$1:");

/** Reports whether a run has ended. */
export const closed = (run) => run.status === "completed" || run.status === "error";

/** Reports whether a run has ended with a plan or a proposal that nobody has approved or discarded yet. */
export const awaitsApproval = (run) => closed(run) && (run.plan || run.proposal) && !run.approvedAs && !run.discardedBy;

/** Reports whether a later run has taken on this one's task. */
export const isRetried = (run) => Boolean(run.retriedAs || run.nextRunId);

/** The colour of each outcome. Any outcome that is not listed names a failure. */
const outcomeTones = {
  delivered: "good",
  "not delivered": "hollow",
  "check failed": "warn",
  "gave up": "warn",
  running: "live",
  pending: "quiet",
  pausing: "quiet",
  paused: "quiet",
  stopped: "quiet",
  blocked: "warn",
  looping: "warn",
  stalled: "warn",
};

/**
 * Makes the badge for a run. The server decides the outcome, and the console only chooses its colour.
 * @param {{outcome: string}} run
 * @returns {Label}
 */
export const outcomeLabel = ({ outcome }) => [spaced(outcome), outcomeTones[outcome] ?? "bad"];

const stateTones = {
  completed: "good",
  done: "good",
  active: "live",
  working: "live",
  inProgress: "live",
  blocked: "warn",
  budgetExhausted: "warn",
  runLimitReached: "warn",
  deadlineReached: "warn",
  failed: "bad",
};

/**
 * Makes the badge for the state of an agent, a goal, an orchestration or a ticket.
 * @param {string} state
 * @returns {Label}
 */
export const stateLabel = (state) => [spaced(state), stateTones[state] ?? "quiet"];

/** Lists a new goal's limits, so that the user can see how the server read their /goal command. */
export const describeNewGoal = (goal) =>
  listed(
    `The goal may spend ${dollars(goal.budgetCents * microsPerCent)}`,
    goal.maxRuns && `up to ${plural(goal.maxRuns, "run")}`,
    goal.deadline && `until ${new Date(goal.deadline).toLocaleString()}`,
  );
