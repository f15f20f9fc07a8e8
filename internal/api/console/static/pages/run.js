// One run: its transcript, diff and prompt, and the buttons that control it.

import { get, post, request, scope } from "../api.js";
import { isSpaceCommand } from "../commands.js";
import { composer } from "../composer.js";
import { deleteWorkButton } from "../delete-space.js";
import { diff } from "../diff.js";
import { patchButton } from "../download.js";
import { askToRetry } from "../remedies.js";
import { draw, fill, h, list } from "../dom.js";
import { previewButton, servicesView } from "../environment.js";
import { leftOut } from "../left-out.js";
import { keepFresh } from "../live.js";
import { approvalCard } from "../inbox-cards.js";
import { badge, button, dialog, prose, reviewPage, runPage, spacePage, toast } from "../components.js";
import { comparison, rewindButtons, timeline } from "../timeline.js";
import { Transcript } from "../transcript.js";
import { closed, outcomeLabel, shortId } from "../format.js";
import { facts, result, tree } from "./run-facts.js";

export async function run({ root, id, viewer, enter, retitle, signal }) {
  let log = await get(`runs/${id}`);
  if (signal.aborted) return;
  enter(log.workspaceId);
  retitle(log.task);
  const path = `runs/${log.id}`;
  const title = h(".what");
  const controls = h(".actions");
  const verdict = h(".verdict");
  const asks = h(".asks");
  const details = h("section");
  const steps = timeline();
  const compared = h(".verdict");
  const family = h("section");
  const scroller = h(".scroller", { tabindex: 0 });
  const transcript = new Transcript(signal, log.id, scroller);
  const views = tabs(transcript.tools, {
    Transcript: fill(scroller, transcript.element),
    Diff: () => diffView(log, views.reload),
    Services: () => servicesView(log, views.reload),
    Prompt: async () => {
      const { system, opening } = await get(`${path}/prompt`);
      return [h("h2", "First message"), h("pre", opening), h("h2", "System prompt"), h("pre", system)];
    },
  });
  const steer = composer({
    label: `Write to ${log.agentName}`,
    verb: "Send",
    draftKey: path,
    send: (...message) => send(log, ...message),
  });
  root.classList.add("full");
  fill(
    root,
    h("header.heading", title, controls),
    h(
      ".split",
      h(".stack", compared, verdict, h(".panel", views.bar, views.panels, asks, !log.spawnedBy && steer)),
      h("aside.stack", { "aria-label": "About the run", tabindex: 0 }, details, family, steps),
    ),
  );

  await keepFresh(signal, async () => {
    const [lineage, approvals] = await Promise.all([get(`${path}/lineage`), get("approvals")]);
    const wasClosed = closed(log);
    log = lineage.find((member) => member.id === log.id);
    if (closed(log) !== wasClosed) views.reload();
    draw(title, outcomeLabel(log), () => [
      h("h1", { title: log.task }, log.task),
      h(
        ".byline",
        badge(outcomeLabel(log)),
        h("span", log.agentName, " in ", h("a", { href: spacePage(log.spaceId) }, log.spaceName)),
        h("code", shortId(log.id)),
      ),
    ]);
    draw(controls, [log.status, Boolean(log.paused || log.pausedBy), log.canRetry, log.services], () => buttons(log, viewer));
    draw(verdict, log, result);
    draw(details, log, facts);
    draw(family, lineage, () => tree(lineage, log.id));
    list(
      asks,
      approvals.filter(({ runId }) => lineage.some((member) => member.id === runId)),
      approvalCard,
    );
    await steps.refresh(log);
    // The original may have expired, and the replay's page is still worth seeing.
    if (!compared.firstChild) fill(compared, await comparison(log).catch(() => null));
    steer.querySelector("button.primary").textContent = closed(log) ? "Reply" : "Steer";
  });
}

/** Numbers the last manual edit that builds on a run's work. Edits made after the space was refreshed do not contain that work. */
export const latestEdit = ({ edits = [] }) => edits.filter(({ anew }) => !anew).length;

/** Shows what `dispatch diff` shows. It is loaded only on request, because a live run's diff is computed from its worktree each time. */
async function diffView(log, reload) {
  const { id, repos, edits } = await get(`runs/${log.id}/work`);
  const edit = latestEdit({ edits });
  const response = await request(`runs/${log.id}/diff`, { edit });
  const patch = await response.text();
  const edited = edit ? "This includes edits made by hand or by a sync after the run. " : "";
  const note = response.headers.has("Dispatch-So-Far")
    ? [h("span.sub.what", "The work so far. The run has not ended."), button("Refresh", reload)]
    : patch && [
        h("span.sub.what", edited, h("a", { href: reviewPage(log.id) }, "Review it"), " to land it, or to open a pull request."),
        patchButton(log.id, edit),
        deleteWorkButton(log),
      ];
  return [note && h(".actions.note", note), leftOut(id, edit ? edits[edit - 1].repos : repos, edit), diff(patch)];
}

/** Steers a run. If the run has ended, the message starts a new one, and the page moves to that. */
export async function send(log, text, attachments) {
  // A run takes no command, and one that was stopped would only hold the message. Its space takes both.
  if (isSpaceCommand(text) || (closed(log) && log.stoppedBy)) {
    const request = { ...scope, space: log.spaceId, agent: log.agentId, prompt: text, attachments };
    const { note, runs } = await post("messages", { request });
    if (note) toast(note);
    else location.assign(runs ? runPage(runs[0].id) : spacePage(log.spaceId));
    return;
  }
  const receiver = await post(`runs/${log.id}/steer`, { text, attachments });
  if (receiver.chainId !== log.chainId) location.assign(runPage(receiver.id));
  else if (receiver.heldMessages)
    toast(
      "The run was stopped or has no budget left. The message waits for the next run in its space: retry this one to start that.",
      "warn",
    );
  else toast(`${log.agentName} gets it at the next step.`);
}

function buttons(log, viewer) {
  const command = (verb) => post(`runs/${log.id}/${verb}`);
  const stop = () =>
    dialog("Stop this run?", h("p", "The agent is ended, and its work so far is saved."), "Stop the run", () => command("stop"));
  const workflow = async () => open((await post("links", { run: log.id, temporal: true })).url, "_blank", "noopener");
  const hasWork = closed(log) ? Boolean(log.repos) : log.status === "running";
  return [
    !closed(log) && [
      log.paused || log.pausedBy ? button("Resume", () => command("resume"), "primary") : button("Pause", () => command("pause")),
      button("Stop", stop, "danger"),
    ],
    hasWork && button("Review", () => location.assign(reviewPage(log.id)), log.delivered ? "primary" : ""),
    log.canRetry && button("Retry", () => askToRetry(log)),
    rewindButtons(log),
    !log.spawnedBy && previewButton(log),
    viewer.temporalUi && button("Workflow ↗", workflow),
  ];
}

/**
 * Makes tabs that show one view at a time.
 * @param {HTMLElement} tools controls that are shown only with the first view
 * @param {object} views by title. The first is an element. The others are functions that load their content each time they are shown.
 */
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
