// @ts-check
// The review of a run's work: its diff, with comments and findings on the lines, and the ways to take the work.

import { get, request } from "../api.js";
import { draw, fill, h } from "../dom.js";
import { patchButton } from "../download.js";
import { leftOut } from "../left-out.js";
import { keepFresh } from "../live.js";
import { link } from "../markdown.js";
import { readPatch } from "../patch.js";
import { remedyView } from "../remedies.js";
import { askToSend, findingCard, opening } from "../review/comments.js";
import { Draft } from "../review/draft.js";
import { byFolder, fileList } from "../review/file-list.js";
import { FileView } from "../review/file-view.js";
import { askForPullRequest, askToLand } from "../review/land.js";
import { badge, button, prose, reviewPage, runPage, spacePage } from "../components.js";
import { closed, listed, outcomeLabel, plural, shortId } from "../format.js";
import { latestEdit, send } from "./run.js";

/**
 * @typedef {import("../patch.js").PatchFile} PatchFile
 * @typedef {import("../review/comments.js").Finding} Finding
 * @typedef {import("../types.js").Work} Work
 * @typedef {import("../types.js").Run} Run
 * @typedef {Run & {subject: string}} Reviewed A run, with what its work is about.
 */

const layoutKey = "dispatch.sideBySide";
const maxFiles = 10000;
const wide = matchMedia("(min-width: 900px)");

/** @param {import("../types.js").Page} page */
export async function review({ root, id, query, viewer, enter, retitle, signal }) {
  /** @type {Reviewed} */
  let log = await get(`runs/${id}/work`);
  if (signal.aborted) return;
  enter(log.workspaceId);
  log.subject = log.task;
  retitle(`Review: ${log.task}`);
  const draft = new Draft(viewer.name, log.spaceId);
  const blank = draft.saved.comments.filter(({ text }) => !text.trim());
  if (blank.length) draft.remove(blank);
  let lastTurn = query.get("changes") === "last";
  let sideBySide = localStorage.getItem(layoutKey) === "true";
  /** Identifies the work and the findings that the page shows. */
  let shownState = "";
  const currentState = () => JSON.stringify([log.id, closed(log), latestEdit(log), findings]);
  /** @type {Finding[]} */
  let findings = [];
  /** @type {FileView[]} */
  let views = [];
  /** @type {ReturnType<typeof fileList> | undefined} */
  let list;
  let loading = new AbortController();

  const title = h(".what");
  const controls = h(".actions");
  const notes = h(".verdict");
  const content = h(".review");
  const sendButton = button("", () => askToSend(draft, log, (text) => send(log, text), redraw), "primary");
  const refreshButton = button("Refresh", load);
  const scopes = toggle("Changes", ["All changes", "Last turn"], lastTurn, (chosen) => {
    lastTurn = chosen;
    history.replaceState(null, "", reviewPage(id) + (lastTurn ? "?changes=last" : ""));
    load();
  });
  const layouts = toggle("Layout", ["Unified", "Side by side"], sideBySide, (chosen) => {
    sideBySide = chosen;
    localStorage.setItem(layoutKey, String(chosen));
    redraw();
  });
  layouts.classList.add("layouts");
  root.classList.add("wide");
  fill(root, h("header.heading", title, controls), notes, h(".review-bar", scopes, layouts, refreshButton, sendButton), content);

  // A file's lines are drawn only as it comes near the screen, which keeps a diff of thousands of files quick.
  const viewOf = new WeakMap();
  const nearScreen = new IntersectionObserver(
    (entries) => entries.forEach(({ target, isIntersecting }) => isIntersecting && viewOf.get(target).drawOnce()),
    { root: root.closest("main"), rootMargin: "600px 0px" },
  );
  signal.addEventListener("abort", () => nearScreen.disconnect());
  function redraw() {
    nearScreen.disconnect();
    for (const view of views) {
      view.invalidate();
      viewOf.set(view.element, view);
      nearScreen.observe(view.element);
    }
  }
  wide.addEventListener("change", redraw, { signal });

  function showDraft() {
    const { length } = draft.written;
    sendButton.textContent = length ? `Send ${plural(length, "comment")}` : "Reply";
    sendButton.classList.toggle("primary", length > 0);
    list?.mark();
  }
  draft.addEventListener("change", showDraft);
  showDraft();

  async function load() {
    loading.abort();
    loading = new AbortController();
    const wanted = AbortSignal.any([signal, loading.signal]);
    const path = `runs/${log.id}`;
    // The buttons take the work that is read here, even if it is edited afterwards.
    const edit = latestEdit(log);
    shownState = currentState();
    refreshButton.hidden = closed(log);
    fill(controls, takeButtons(log, edit));
    const fileEdit = lastTurn ? 0 : edit;
    const readFile = async (/** @type {string} */ name) => (await request(`${path}/file`, { path: name, edit: fileEdit })).text();
    fill(content, h("p.empty", "Loading…"));
    try {
      const files = lastTurn
        ? await readLastTurn(path, wanted)
        : await readPatch(await request(`${path}/diff`, { edit }, { signal: wanted }));
      if (wanted.aborted) return;
      showFiles(files, { draft, sideBySide: () => sideBySide && wide.matches, readFile: closed(log) ? readFile : undefined });
    } catch (error) {
      if (!wanted.aborted)
        fill(
          content,
          h(".callout.bad", { role: "alert" }, h("p", prose(error.message)), h(".actions", button("Try again", load))),
        );
    }
  }

  /** @param {PatchFile[]} all @param {import("../review/file-view.js").Review} shared */
  function showFiles(all, shared) {
    const files = all.slice(0, maxFiles);
    const byPath = Map.groupBy(findings, (finding) => finding.path && pathInDiff(finding.path, files, log.repos));
    const inDiff = new Set(files.map(({ path }) => path));
    const mentioned = new Set(
      [...byPath.keys(), ...draft.written.map(({ path }) => path)].filter((path) => path && !inDiff.has(path)),
    );
    for (const path of mentioned) files.push({ path, status: "unchanged", lines: [], added: 0, removed: 0, dropped: 0 });
    views = byFolder(files.map((file) => new FileView(file, byPath.get(file.path) ?? [], shared))).flatMap(
      ([, inside]) => inside,
    );
    list = views.length ? fileList(views, draft, wide.matches) : undefined;
    const diff = h(
      ".diff",
      all.length > maxFiles &&
        h(
          ".callout.warn",
          h("p", `This page shows ${plural(maxFiles, "file")} of ${all.length}. The patch has them all.`),
          h(".actions", patchButton(log.id, latestEdit(log))),
        ),
      byPath.get(undefined)?.map((finding) => findingCard(finding)),
      views.map(({ element }) => element),
      !views.length && h("p.empty", lastTurn ? "This turn changed no file." : "No files changed."),
    );
    fill(content, list, diff);
    redraw();
  }

  await keepFresh(signal, async () => {
    /** @type {[Run, Run[]]} */
    const [holder, inSpace] = await Promise.all([
      get(`runs/${id}/work`),
      get("runs", { space: log.spaceId }).catch(/** @returns {Run[]} */ () => []),
    ]);
    log = { ...holder, subject: subjectOf(holder, inSpace) };
    const later = inSpace.filter((run) => !run.spawnedBy && new Date(run.createdAt) > new Date(log.createdAt));
    const sameWork = later.filter((run) => closed(run) && heads(run) === heads(log));
    const newer = later.find((run) => run.repos && closed(run) && heads(run) !== heads(log));
    findings = [log, ...sameWork].flatMap((run) => (run.findings ?? []).map((finding) => ({ ...finding, by: run.agentName })));
    draw(title, [log.outcome, log.verification, log.landed, log.pullRequests, findings.length], () => titleView(log, findings));
    draw(notes, [log.id, closed(log), log.retriedAs, latestEdit(log), newer?.id], () => notesView(log, latestEdit(log), newer));
    if (currentState() === shownState) return;
    // A diff is never replaced under somebody who is reading it or writing in it.
    const isInUse = shownState && (root.closest("main")?.scrollTop > 0 || content.querySelector("textarea:focus"));
    if (isInUse) refreshButton.hidden = false;
    else await load();
  });
}

/** Reads what the run itself changed, as `dispatch diff --last` does. @param {string} path @param {AbortSignal} signal @returns {Promise<PatchFile[]>} */
async function readLastTurn(path, signal) {
  const { length } = await get(`${path}/steps`);
  return length ? readPatch(await request(`${path}/diff`, { step: `1..${length}` }, { signal })) : [];
}

/**
 * Says what a run's work is about. For a run that only answers a review, that is the task before it.
 * @param {Run} log
 * @param {Run[]} inSpace the runs of its space, the newest first
 */
function subjectOf(log, inSpace) {
  const earlier = inSpace.filter(
    (run) => !run.spawnedBy && run.mode === "chat" && new Date(run.createdAt) < new Date(log.createdAt),
  );
  return ([log, ...earlier].find(({ task }) => !task.startsWith(opening)) ?? log).task;
}

/** Identifies a run's saved work. @param {Run} run */
const heads = ({ repos = [] }) => repos.map(({ head }) => head).join();

/**
 * Finds the file that a finding means. An agent may start a path at the machine's root, at the space, or in one of several repos.
 * @param {string} given
 * @param {PatchFile[]} files
 * @param {Work[]} [repos]
 */
function pathInDiff(given, files, repos = []) {
  let path = given.replace(/^\.\//, "");
  if (files.some((file) => file.path === path)) return path;
  const repo = repos.find(({ name }) => path.startsWith("/") && path.includes(`/${name}/`));
  if (repo) path = (repos.length > 1 ? `${repo.name}/` : "") + path.slice(path.indexOf(`/${repo.name}/`) + repo.name.length + 2);
  const matches = files.filter((file) =>
    repos.some(({ name }) => file.path === `${name}/${path}` || path === `${name}/${file.path}`),
  );
  return matches.length === 1 ? matches[0].path : path;
}

/**
 * Makes two buttons of which one is pressed.
 * @param {string} label
 * @param {string[]} names
 * @param {boolean} second whether the second is pressed
 * @param {(second: boolean) => void} choose
 */
function toggle(label, names, second, choose) {
  const press = (/** @type {number} */ index) =>
    buttons.forEach((other, i) => other.setAttribute("aria-pressed", String(i === index)));
  const buttons = names.map((name, index) =>
    button(name, () => {
      press(index);
      choose(index === 1);
    }),
  );
  press(Number(second));
  return h(".toggle", { role: "group", "aria-label": label }, buttons);
}

/** @param {Reviewed} log @param {Finding[]} findings */
const titleView = (log, findings) => [
  h("h1", { title: log.task }, log.subject),
  h(
    ".byline",
    badge(outcomeLabel(log)),
    log.landed?.map(({ branch, commit }) => badge([commit ? `landed on ${branch}` : "landed, uncommitted", "accent"])),
    h("span", log.agentName, " in ", h("a", { href: spacePage(log.spaceId) }, log.spaceName)),
    h("span", listed(log.verification, findings.length > 0 && plural(findings.length, "finding"))),
    h("a", { href: runPage(log.id) }, "run ", h("code", shortId(log.id))),
    log.pullRequests?.map((url) => link(url, "pull request ↗")),
  ),
];

/** @param {Reviewed} log @param {number} edit */
function takeButtons(log, edit) {
  const repos = (edit ? log.edits[edit - 1].repos : log.repos) ?? [];
  const changed = repos.filter(({ base, head }) => base !== head).map(({ name }) => name);
  if (!closed(log) || !changed.length) return null;
  return [
    button("Open pull request", () => askForPullRequest(log, changed)),
    button("Land", () => askToLand(log, edit), "primary"),
  ];
}

/** Says what a reader should know about the work. @param {Run} log @param {number} edit @param {Run} [newer] */
const notesView = (log, edit, newer) => [
  !closed(log) && h(".callout.live", h("p", "This is the work so far. The run has not ended.")),
  closed(log) &&
    !log.delivered &&
    h(".callout.warn", h("strong", "The run did not deliver"), h("p.plain.excerpt", prose(log.summary)), remedyView(log)),
  edit > 0 && h(".callout.quiet", h("p", "All changes include edits made by hand or by a sync after the run.")),
  newer &&
    h(
      ".callout.accent",
      h("p", "The work has changed since. ", h("a", { href: `${reviewPage(newer.id)}?changes=last` }, "Review the latest turn")),
    ),
  leftOut(log.id, edit ? log.edits[edit - 1].repos : log.repos, edit),
];
