// One space's conversation, with the run that is at work in it.

import { get, post, scope } from "../api.js";
import { attached } from "../attachments.js";
import { composer } from "../composer.js";
import { deleteSpaceButton } from "../delete-space.js";
import { draw, fill, h, list, stickToEnd } from "../dom.js";
import { followUpList, scheduleButton } from "../follow-ups.js";
import { keepFresh } from "../live.js";
import { markdown } from "../markdown.js";
import { approvalCard } from "../inbox-cards.js";
import { ago, avatar, badge, button, dialog, runPage, runRow, section, toast } from "../components.js";
import { syncSpaceButton } from "../sync-space.js";
import { Transcript } from "../transcript.js";
import { describeSpace, awaitsApproval, closed, describeNewGoal, listed, outcomeLabel } from "../format.js";
import { result } from "./run-facts.js";

const pageSize = 100;
const commands = [
  ["/plan", "Plan first, and wait for approval"],
  ["/goal", "Work until it is done: --budget, --max, --days, --check"],
  ["/loop", "Refine it, pass after pass"],
  ["/todo", "Show the list, add to it, or: done N"],
  ["/compact", "Have the conversation summarised, and go on from the summary"],
];

const entry = (author, meta, body) =>
  h("article.message", avatar(author), h(".what", h(".byline", h("strong", author), meta), body));

const messageView = ({ author, fromAgent, chainId, text, time, attachments }) =>
  entry(
    author,
    [h("span.sub", ago(time)), fromAgent && chainId && h("a.sub", { href: runPage(chainId) }, "see the run")],
    [markdown(text), attached(attachments)],
  );

/** @param {string} path the route of a private space */
function shareButton(path) {
  const warning = "Every member of the workspace will see its conversation, runs and files, and can work in it. This cannot be undone.";
  return button("Share", () => dialog("Share this space?", h("p", warning), "Share the space", () => post(`${path}/share`)));
}

export async function space({ root, id, viewer, retitle, signal }) {
  const [place, agents] = await Promise.all([get(`spaces/${id}`), get("agents")]);
  if (signal.aborted) return;
  retitle(place.name);
  const path = `spaces/${place.id}`;
  const skills = () => viewer.workspaces.find((workspace) => workspace.id === place.workspaceId)?.skills ?? [];
  const messages = new Map();
  const title = h(".what");
  const conversation = h("div");
  const live = h("div");
  const queued = h("div");
  const verdict = h(".verdict");
  const asks = h(".asks");
  const todo = h("section");
  const followUps = followUpList();
  followUps.hidden = true;
  const runs = section("Runs", "No run yet.", (run) => runRow({ ...run, spaceName: "" }));
  const earlier = button(
    "↑ Earlier messages",
    async () => showMessages(await get(`${path}/messages`, { before: Math.min(...messages.keys()) }), true),
    "more",
  );
  const scroller = h(".scroller", { tabindex: 0 }, earlier, conversation, live, queued, verdict);
  earlier.hidden = true;

  function showMessages(page, oldest) {
    if (oldest) earlier.hidden = page.length < pageSize;
    for (const message of page) messages.set(message.seq, message);
    list(
      conversation,
      [...messages.values()].sort((a, b) => a.seq - b.seq),
      messageView,
    );
  }

  const state = h("span");
  const controls = h(".actions");
  let watching;
  function showLive(run) {
    watching?.abort();
    watching = new AbortController();
    if (!run) return null;
    const transcript = new Transcript(AbortSignal.any([signal, watching.signal]), run.id, scroller);
    return entry(run.agentName, [state, h("a.sub", { href: runPage(run.id) }, "see the run")], transcript.element);
  }

  // Commands are suggested only where they are valid: at the start of the message, or right after its leading mentions.
  const suggest = (before) => [
    ...agents.map(({ name, role }) => [`@${name}`, role]),
    ...(/^\s*(@\S+\s+)*\S*$/.test(before)
      ? [...commands, ...skills().map(({ name, description }) => [`/skill:${name}`, description])]
      : []),
  ];
  async function send(prompt, attachments) {
    const { note, goal } = await post("messages", { request: { ...scope, space: place.id, prompt, attachments }, steer: true });
    if (note) toast(note);
    if (goal) toast(describeNewGoal(goal));
    scroller.scrollTop = scroller.scrollHeight;
  }
  const box = composer({ label: "Write a message, an @agent or a /command", verb: "Send", draftKey: path, send, suggest });
  root.classList.add("full");
  fill(
    root,
    h("header.heading", title, controls),
    h(".split", h(".stack", h(".panel", scroller, asks, box)), h("aside.stack", todo, followUps, runs)),
  );

  await keepFresh(signal, async () => {
    const [now, page, logs, approvals, scheduled] = await Promise.all([
      get(path),
      get(`${path}/messages`),
      get("runs", { space: place.id }),
      get("approvals"),
      get("follow-ups"),
    ]);
    const top = logs.filter((run) => !run.spawnedBy);
    const working = top.find((run) => run.status === "running");
    const last = top.slice(0, 1).filter((run) => closed(run) && (!run.delivered || awaitsApproval(run)));
    draw(title, listed(agents.find((agent) => agent.id === now.agentId)?.name, describeSpace(now)), (about) => [
      h("h1", now.name),
      h(".byline", about),
    ]);
    draw(controls, Boolean(now.private), (hidden) => [scheduleButton(place.id), hidden && shareButton(path), place.repos && syncSpaceButton(path), deleteSpaceButton(place)]);
    draw(
      todo,
      now.todo ?? [],
      (items) =>
        items.length && [
          h("h2", "To do"),
          h(
            "ol.card",
            items.map((item) => h("li", item)),
          ),
        ],
    );
    runs.show(logs);
    const toCome = scheduled.filter(({ spaceId }) => spaceId === place.id);
    followUps.hidden = !toCome.length;
    followUps.show(toCome);
    stickToEnd(scroller, () => {
      showMessages(page, messages.size === 0);
      draw(live, working?.id ?? "", () => showLive(working));
      draw(state, working ? outcomeLabel(working) : null, (now) => now && badge(now));
      list(queued, top.filter((run) => run.status === "pending").reverse(), (run) =>
        entry(run.agentName, badge(outcomeLabel(run)), h("p.sub", listed(run.task, run.waitingFor && `waits for ${run.waitingFor}`))),
      );
      draw(verdict, last, () => last.map(result));
      list(
        asks,
        approvals.filter(({ runId }) => logs.some((run) => run.id === runId)),
        approvalCard,
      );
    });
  });
}
