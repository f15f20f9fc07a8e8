// One space's conversation, with the run that is at work in it.

import { emit, get, post, scope } from "../api.js";
import { spaceCommands } from "../commands.js";
import { composer } from "../composer.js";
import { Conversation, entry } from "../conversation.js";
import { deleteSpaceButton } from "../delete-space.js";
import { draw, fill, h, list, stickToEnd } from "../dom.js";
import { followUpList, scheduleButton } from "../follow-ups.js";
import { keepFresh } from "../live.js";
import { approvalCard } from "../inbox-cards.js";
import { badge, button, dialog, runPage, runRow, section, toast } from "../components.js";
import { askToRefresh, handBackButton, modeMenu } from "../space-controls.js";
import { syncSpaceButton } from "../sync-space.js";
import { Transcript } from "../transcript.js";
import { describeSpace, describeNewGoal, listed, outcomeLabel, waitReason } from "../format.js";

/** Finds a space in the selected workspace or, failing that, in another of the user's. */
async function findSpace(id, viewer) {
  let notFound;
  for (const workspace of new Set([scope.workspace, ...viewer.workspaces.map((other) => other.id)])) {
    try {
      return await get(`spaces/${id}`, { workspace });
    } catch (error) {
      if (error.status !== 404) throw error;
      notFound ??= error;
    }
  }
  throw notFound;
}

/** @param {string} path the route of a private space */
function shareButton(path) {
  const warning =
    "Every member of the workspace will see its conversation, runs and files, and can work in it. This cannot be undone.";
  return button("Share", () => dialog("Share this space?", h("p", warning), "Share the space", () => post(`${path}/share`)));
}

export async function space({ root, id, viewer, enter, retitle, signal }) {
  const place = await findSpace(id, viewer);
  const agents = await get("agents", { workspace: place.workspaceId });
  if (signal.aborted) return;
  enter(place.workspaceId);
  retitle(place.name);
  const path = `spaces/${place.id}`;
  const skills = () => viewer.workspaces.find((workspace) => workspace.id === place.workspaceId)?.skills ?? [];
  const title = h(".what");
  const conversation = new Conversation(place.id, () => emit("acted"));
  const live = h("div");
  const queued = h("div");
  const asks = h(".asks");
  const todo = h("section");
  const followUps = followUpList();
  followUps.hidden = true;
  const runs = section("Runs", "No run yet.", (run) => runRow({ ...run, spaceName: "" }));
  const scroller = h(".scroller", { tabindex: 0 }, conversation.element, live, queued);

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
      ? [...spaceCommands, ...skills().map(({ name, description }) => [`/skill:${name}`, description])]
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
    h(
      ".split",
      h(".stack", h(".panel", scroller, asks, box)),
      h("aside.stack", { "aria-label": "About the space" }, todo, followUps, runs),
    ),
  );

  await keepFresh(signal, async () => {
    const [now, logs, approvals, scheduled] = await Promise.all([
      get(path),
      conversation.read().then(() => get("runs", { space: place.id, limit: conversation.runsWanted })),
      get("approvals"),
      get("follow-ups"),
    ]);
    const top = logs.filter((run) => !run.spawnedBy);
    const working = top.find((run) => run.status === "running");
    draw(title, listed(agents.find((agent) => agent.id === now.agentId)?.name, describeSpace(now)), (about) => [
      h("h1", now.name),
      h(".byline", about),
    ]);
    draw(controls, [now.mode, now.private, now.takeOver], () => {
      const hadFocus = controls.contains(document.activeElement);
      const menu = modeMenu(now);
      if (hadFocus) queueMicrotask(() => menu.focus());
      return [
        menu,
        now.takeOver && handBackButton(place.id),
        scheduleButton(place.id),
        now.private && shareButton(path),
        place.repos && (now.mode === "review" ? button("Refresh", () => askToRefresh(place.id)) : syncSpaceButton(path)),
        deleteSpaceButton(place),
      ];
    });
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
      conversation.show(logs);
      draw(live, working?.id ?? "", () => showLive(working));
      draw(state, working ? outcomeLabel(working) : null, (now) => now && badge(now));
      list(queued, top.filter((run) => run.status === "pending").reverse(), (run) =>
        entry(
          run.agentName,
          badge(outcomeLabel(run)),
          h("p.sub", listed(run.task, run.waitingFor && `waits for ${waitReason(run)}`)),
        ),
      );
      list(
        asks,
        approvals.filter(({ runId }) => logs.some((run) => run.id === runId)),
        approvalCard,
      );
    });
  });
}
