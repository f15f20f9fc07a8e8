// Goals and orchestrations, each with its spend against its budget.

import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { keepFresh } from "../live.js";
import { ago, badge, button, dialog, field, heading, prose, runPage, section, spacePage, spendBar } from "../components.js";
import { dollars, stateLabel, listed, microsPerCent, plural } from "../format.js";

// A goal has an outcome, which also says which limit ended it. An orchestration has only a status.
const card = (item, title, href, ...body) =>
  h(
    "article.card.goal.stop",
    { tabindex: -1 },
    h(
      "header",
      badge(stateLabel(item.outcome ?? item.status)),
      h("a.title", { href, title }, title),
      h("span.sub", ago(item.createdAt)),
    ),
    h(
      ".spend",
      spendBar(item.spentMicros, item.budgetCents),
      h("span.sub", `${dollars(item.spentMicros)} of ${dollars(item.budgetCents * microsPerCent)}`),
    ),
    item.reason && h("p", prose(item.reason)),
    body,
  );

const cancel = (path, what) =>
  button(
    "Cancel",
    () =>
      dialog(`Cancel this ${what}?`, h("p", "Its runs are stopped. Their work so far is saved."), `Cancel the ${what}`, () =>
        post(`${path}/cancel`),
      ),
    "danger",
  );

export function askToResumeGoal(goal) {
  const number = (name, step, value) => h("input", { name, type: "number", min: step, step, value });
  const fields = [
    field("Budget in all, in dollars", number("budget", 0.01, goal.budgetCents / 100)),
    goal.maxRuns && field("Runs in all", number("maxRuns", 1, goal.maxRuns)),
    goal.deadline && field("Days from now", number("days", 0.1)),
  ];
  dialog(
    "Resume this goal",
    fields,
    "Resume the goal",
    ({ budget, maxRuns = 0, days = 0 }) =>
      post(`goals/${goal.id}/resume`, { budgetCents: Math.round(budget * 100), maxRuns: Number(maxRuns), days: Number(days) }),
    { draftKey: `Resume ${goal.id}` },
  );
}

const goalView = (goal) =>
  card(
    goal,
    goal.text,
    spacePage(goal.spaceId),
    h(
      ".actions",
      h(
        "span.sub.what",
        listed(
          goal.agentName,
          plural(goal.segments, "run") + (goal.maxRuns ? ` of ${goal.maxRuns}` : ""),
          goal.check && `check: ${goal.check}`,
          goal.deadline && `until ${new Date(goal.deadline).toLocaleString()}`,
        ),
        goal.runId && [" · ", h("a", { href: runPage(goal.runId) }, "latest run")],
      ),
      goal.status === "active" && button("Pause", () => post(`goals/${goal.id}/pause`)),
      ["paused", "budgetExhausted", "failed"].includes(goal.status) && button("Resume", () => askToResumeGoal(goal)),
      !["completed", "cancelled"].includes(goal.status) && cancel(`goals/${goal.id}`, "goal"),
    ),
  );

const orchestrationView = (item) =>
  card(
    item,
    item.goal,
    "#/tickets",
    item.status === "active" && h(".actions", cancel(`orchestrations/${item.id}`, "orchestration")),
  );

export function goals({ root, signal }) {
  const own = section("", "No goal yet. Write /goal in a space, and an agent works until it is done.", goalView, "cards");
  const shared = section("Orchestrations", "None yet. An approved proposal becomes one.", orchestrationView, "cards");
  fill(root, heading("Goals"), own, shared);
  return keepFresh(signal, async () => {
    own.show(await get("goals"));
    shared.show(await get("orchestrations"));
  });
}
