// One run: its transcript, diff and prompt, and the buttons that control it.

import { get, post, request } from "../api.js";
import { composer } from "../composer.js";
import { deleteWorkButton } from "../delete-space.js";
import { diff } from "../diff.js";
import { draw, fill, h, list } from "../dom.js";
import { leftOut } from "../left-out.js";
import { keepFresh } from "../live.js";
import { approvalCard } from "../needs.js";
import { badge, button, dialog, field, prose, runPage, spacePage, toast } from "../parts.js";
import { Transcript } from "../transcript.js";
import { canRetry, closed, outcome, shortId } from "../words.js";
import { facts, result, tree } from "./run-facts.js";

export async function run({ root, id, viewer, enter, retitle, signal }) {
  let log = await get(`runs/${id}`);
  if (signal.aborted) return;
  enter(log.workspaceId);
  retitle(log.task);
  const path = `runs/${log.id}`;
  const [title, controls, verdict, asks, details, family] = [
    h(".what"),
    h(".actions"),
    h(".verdict"),
    h(".asks"),
    h("section"),
    h("section"),
  ];
  const scroller = h(".scroller", { tabindex: 0 });
  const transcript = new Transcript(signal, log.id, scroller);
  const views = tabs(transcript.tools, {
    Transcript: fill(scroller, transcript.element),
    Diff: () => work(log, views.reload),
    Prompt: async () => {
      const { system, opening } = await get(`${path}/prompt`);
      return [h("h2", "First message"), h("pre", opening), h("h2", "System prompt"), h("pre", system)];
    },
  });
  const steer = composer({ label: `Write to ${log.agentName}`, verb: "Send", draftKey: path, send: (text) => send(log, text) });
  root.classList.add("full");
  fill(
    root,
    h("header.heading", title, controls),
    h(
      ".split",
      h(".stack", verdict, h(".panel", views.bar, views.panels, asks, !log.spawnedBy && steer)),
      h("aside.stack", details, family),
    ),
  );

  await keepFresh(signal, async () => {
    const [lineage, approvals] = await Promise.all([get(`${path}/lineage`), get("approvals")]);
    const wasClosed = closed(log);
    log = lineage.find((member) => member.id === log.id);
    if (closed(log) !== wasClosed) views.reload();
    draw(title, outcome(log), () => [
      h("h1", { title: log.task }, log.task),
      h(
        ".byline",
        badge(outcome(log)),
        h("span", log.agentName, " in ", h("a", { href: spacePage(log.spaceId) }, log.spaceName)),
        h("code", shortId(log.id)),
      ),
    ]);
    draw(controls, [closed(log), Boolean(log.paused || log.pausedBy), canRetry(log)], () => buttons(log, viewer));
    draw(verdict, log, result);
    draw(details, log, facts);
    draw(family, lineage, () => tree(lineage, log.id));
    list(
      asks,
      approvals.filter(({ runId }) => lineage.some((member) => member.id === runId)),
      approvalCard,
    );
    steer.querySelector("button").textContent = closed(log) ? "Reply" : "Steer";
  });
}

/** work is what `dispatch diff` shows. It is read only when asked for, since a live run's is taken from its worktree each time. */
async function work(log, reload) {
  const { id, repos, edits = [] } = await get(`runs/${log.id}/work`);
  const edit = edits.filter(({ anew }) => !anew).length; // one made after a refresh lacks the run's work
  const response = await request(`runs/${log.id}/diff`, { edit });
  const patch = await response.text();
  const edited = edit ? "This includes edits made by hand after the run. " : "";
  const note = response.headers.has("Dispatch-So-Far")
    ? [h("span.sub.what", "The work so far. The run has not ended."), button("Refresh", reload)]
    : patch && [
        h("span.sub.what", prose(`${edited}Take it as a branch with \`dispatch fetch ${shortId(log.id)}\``)),
        deleteWorkButton(log),
      ];
  return [note && h(".actions.note", note), leftOut(id, edit ? edits[edit - 1].repos : repos, edit), diff(patch)];
}

async function send(log, text) {
  const taker = await post(`runs/${log.id}/steer`, { text });
  if (taker.chainId !== log.chainId) location.assign(runPage(taker.id));
  else if (taker.heldMessages) toast("The run was stopped or has no budget left. The message waits for the next run in its space.");
  else toast(`${log.agentName} gets it at the next step.`);
}

function buttons(log, viewer) {
  const order = (verb, body) => post(`runs/${log.id}/${verb}`, body);
  const stop = () =>
    dialog("Stop this run?", h("p", "The agent is ended, and its work so far is saved."), "Stop the run", () => order("stop"));
  const retry = () =>
    dialog("Retry this run", field("Model", h("input", { name: "model", placeholder: log.model })), "Retry now", async (body) =>
      location.assign(runPage((await order("retry", body)).id)),
    );
  const workflow = async () => open((await post("links", { run: log.id, temporal: true })).url, "_blank", "noopener");
  return [
    !closed(log) && [
      log.paused || log.pausedBy ? button("Resume", () => order("resume"), "primary") : button("Pause", () => order("pause")),
      button("Stop", stop, "danger"),
    ],
    canRetry(log) && button("Retry", retry, "primary"),
    viewer.temporalUi && button("Workflow ↗", workflow),
  ];
}

/** tabs shows one view at a time: the first, an element with its tools, or one that a function loads. */
function tabs(tools, views) {
  const [first] = Object.values(views);
  const other = h(".scroller", { tabindex: 0, hidden: true });
  const buttons = Object.keys(views).map((name) =>
    h("button.tab", { "aria-pressed": String(views[name] === first), onclick: () => show(name) }, name),
  );
  let current;
  async function show(name) {
    current = name;
    for (const tab of buttons) tab.setAttribute("aria-pressed", tab.textContent === name);
    other.hidden = views[name] === first;
    first.hidden = tools.hidden = !other.hidden;
    if (other.hidden) return;
    fill(other, h("p.empty", "Loading…"));
    const content = await views[name]().catch((error) => h("p.empty", prose(error.message)));
    if (current === name) fill(other, content);
  }
  return { bar: h(".tabs", buttons, tools), panels: [first, other], reload: () => current && show(current) };
}
