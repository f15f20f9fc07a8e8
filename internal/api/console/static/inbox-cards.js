// The cards of the inbox: approvals, questions, plans, failures and incidents, each with its buttons.

import { post } from "./api.js";
import { h } from "./dom.js";
import { codeBlock } from "./highlight.js";
import { dismiss } from "./inbox.js";
import { storeDraft } from "./drafts.js";
import { askToResumeGoal } from "./pages/goals.js";
import { askToResumePull } from "./pages/pull-requests.js";
import { remedyButtons } from "./remedies.js";
import { markdown } from "./markdown.js";
import { action, ago, badge, button, dialog, prose, runPage, spacePage } from "./components.js";
import { dollars, escapeInvisible, stateLabel, listed, microsPerCent, outcomeLabel, spaced } from "./format.js";

/** Shows one item of the inbox. Exactly one of the fields after id is set. */
export function inboxCard({ id, approval, plan, failure, goal, pull, incident }) {
  if (approval) return approvalCard(approval);
  const dismissButton = button("Dismiss", () => dismiss(id), "ghost");
  if (plan)
    return card(
      [plan.plan ? "plan" : "proposal", "accent"],
      aboutRun(plan),
      plan.endedAt,
      planView(plan),
      h(".actions", planButtons(plan), reply(plan), dismissButton),
    );
  if (failure)
    return card(
      outcomeLabel(failure),
      aboutRun(failure),
      failure.endedAt,
      h("p.excerpt", prose(failure.summary)),
      h(".actions", remedyButtons(failure, 2), dismissButton),
    );
  if (pull)
    return card(
      [`pull request ${pull.status}`, pull.status === "stuck" ? "warn" : "accent"],
      about("#/pulls", pull.repo, pull.title),
      pull.createdAt,
      h("p", prose(pull.reason)),
      h(".actions", pull.status === "stuck" && button("Resume", () => askToResumePull(pull)), dismissButton),
    );
  if (goal)
    return card(
      stateLabel(goal.outcome),
      about("#/goals", goal.agentName, goal.text),
      goal.createdAt,
      h("p", prose(goal.reason)),
      h(
        ".actions",
        button("Resume", () => askToResumeGoal(goal)),
        dismissButton,
      ),
    );
  const source = about(incident.runId && runPage(incident.runId), incident.agentName, spaced(incident.kind));
  return card(["incident", "warn"], source, incident.time, h("p", prose(incident.text)), h(".actions", dismissButton));
}

const about = (href, who, what) => h("a", { href, title: what }, h("strong", who), " ", h("span.sub", what));
const aboutRun = (run) => about(runPage(run.id), run.agentName, `in ${run.spaceName}: ${run.task}`);

const reply = (run) => button("Reply", () => location.assign(spacePage(run.spaceId)));

const card = (label, source, time, ...body) =>
  h(
    `article.need.stop.${label[1]}`,
    { tabindex: -1 },
    h("header", badge(label), h(".title", source), h("span.sub", ago(time))),
    body,
  );

/** Shows a pending approval, or an agent's question if it has no action. */
export function approvalCard({ id, runId, agentName, action: asked, text, options = [], context, createdAt }) {
  const answer = h("input", {
    required: !asked,
    "aria-label": asked ? "Reason for a denial" : "Answer",
    placeholder: asked ? "Reason to deny" : "Your answer",
    value: sessionStorage.getItem(id),
    oninput: () => storeDraft(id, answer.value),
  });
  const settle = (grant, words) => post(`approvals/${id}`, { grant, answer: words }).then(() => storeDraft(id, ""));
  const source = about(runPage(runId), asked ? `${agentName} wants to use ${asked.tool}` : `${agentName} asks`, context);
  if (!asked) {
    return card(
      ["question", "warn"],
      source,
      createdAt,
      markdown(text),
      h(
        "form.actions",
        { onsubmit: action(() => settle(true, answer.value)) },
        options.map((option) => button(option, () => settle(true, option))),
        answer,
        h("button.primary", "Answer"),
        button("Decline", () => settle(false, answer.value), "ghost"),
      ),
    );
  }
  const deny = () => settle(false, answer.value);
  const detail = asked.command ?? [...(asked.paths ?? []), ...(asked.deletes ?? []).map((path) => `delete ${path}`)].join("\n");
  return card(
    ["approval", "warn"],
    source,
    createdAt,
    detail && codeBlock(escapeInvisible(detail), asked.kind === "shell" && "bash"),
    h("p.sub", text),
    h(
      "form.actions",
      { onsubmit: action(deny) },
      button("Approve", () => settle(true), "primary"),
      button("Deny", deny, "danger"),
      answer,
    ),
  );
}

/** Shows the steps of a run's plan, or the tickets of its proposal. */
export function planView({ plan, proposal }) {
  const step = ({ id, title, detail, role, dependsOn }) =>
    h(
      "li",
      h("code.step", id),
      title,
      " ",
      h("span.sub", listed(role, dependsOn?.length && `after ${dependsOn.join(", ")}`)),
      detail && h(".sub", markdown(detail)),
    );
  return h(".plan", h("strong", (plan ?? proposal).goal), h("ul", (plan?.steps ?? proposal?.tickets ?? []).map(step)));
}

/** Makes the buttons that approve a run's plan or proposal, and that discard it. */
export const planButtons = (run) => [
  approvePlan(run),
  button("Discard", () =>
    dialog(
      "Discard this plan?",
      h("p", "Nothing of it is carried out, and its space goes back to chat mode."),
      "Discard the plan",
      () => post(`runs/${run.id}/discard-plan`),
    ),
  ),
];

const approvePlan = (run) =>
  run.plan
    ? button("Approve plan", async () => location.assign(runPage((await post(`runs/${run.id}/approve-plan`)).id)), "primary")
    : button(
        `Approve, up to ${dollars(run.proposal.budgetCents * microsPerCent)}`,
        () => post(`runs/${run.id}/approve-proposal`).then(() => location.assign("#/tickets")),
        "primary",
      );
