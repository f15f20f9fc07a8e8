// The first page: the inbox, the runs in progress, the state of each agent, and recent costs.

import { emit, get } from "../api.js";
import { chart } from "../chart.js";
import { draw, fill, h, list } from "../dom.js";
import { firstRun, readReadiness } from "../first-run.js";
import { watchInbox } from "../inbox.js";
import { keepFresh } from "../live.js";
import { notifyButton } from "../notifications.js";
import { inboxCard } from "../inbox-cards.js";
import { avatar, heading, runPage, runRow, section, spendBar } from "../components.js";
import { newRun } from "../run-form.js";
import { closed, dollars, listed, microsPerCent, stateLabel, sum } from "../format.js";

function agentView({ name, role, state, run, budget, monthMicros }) {
  const [word, tone] = stateLabel(state);
  const cents = budget?.monthlyCents;
  const title = [
    role,
    state !== "idle" && run.task,
    cents && `${dollars(monthMicros)} of ${dollars(cents * microsPerCent)} this month`,
  ];
  return h(
    `a.card.agent.${tone}`,
    { href: state === "idle" ? `#/runs?${new URLSearchParams({ agent: name })}` : runPage(run.id), title: listed(...title) },
    avatar(name),
    h(".what", h(".title", name), h(".sub.title", h(`span.${tone}`, word), state !== "idle" && ` · ${run.spaceName}`)),
    cents && spendBar(monthMicros, cents),
  );
}

export function overview({ root, viewer, signal }) {
  const idle = h("span.total");
  const team = h(".team");
  const spent = h("section");
  const waiting = section("Needs you", "Nothing waits for you.", inboxCard, "cards");
  const working = section("Running", "Nothing is running.", runRow);
  const ended = section("Latest", "No run has ended this week.", runRow);
  const welcome = h("section", { hidden: true });
  const columns = h(".columns", h(".stack", waiting, ended), h(".stack", working, spent));
  fill(
    root,
    heading("Overview", h(".actions", notifyButton(), newRun())),
    welcome,
    h("section", h("h2", "Agents", idle), team),
    columns,
  );

  watchInbox(signal, ({ needed, runs }) => {
    waiting.show(needed);
    ended.show(runs.filter((run) => closed(run) && !run.spawnedBy).slice(0, 6));
  });
  async function readWork() {
    const [running, pending, agents] = await Promise.all([
      get("runs", { status: "running", limit: 200 }),
      get("runs", { status: "pending", limit: 200 }),
      get("agents"),
    ]);
    working.show([...running, ...pending]);
    list(team, agents, agentView);
    idle.textContent = `${agents.filter(({ state }) => state === "idle").length} of ${agents.length} idle`;
  }
  let hasHadRun = false;
  async function readWelcome() {
    hasHadRun ||= (await get("runs", { limit: 1 })).length > 0;
    if (!hasHadRun) draw(welcome, await readReadiness(viewer), (readiness) => firstRun(readiness, () => emit("acted")));
    welcome.hidden = hasHadRun;
    columns.classList.toggle("before-first-run", !hasHadRun);
  }
  const readCosts = async () =>
    draw(spent, await get("costs", { by: "day", since: "14d" }), (costs) => [
      h("h2", "Cost", h("span.total", `${dollars(sum(costs, "costMicros"))} in 14 days`)),
      h(".card", chart(costs, 15)),
    ]);
  return Promise.all([
    keepFresh(signal, readWork),
    keepFresh(signal, readWelcome),
    keepFresh(signal, readCosts, { rest: 10000 }),
  ]);
}
