// The entry point. It signs in, and shows the page that the URL's fragment names.

import { RequestError, bus, get, scope, signIn, emit } from "./api.js";
import { claimStorage, forgetUser } from "./drafts.js";
import { fill, h } from "./dom.js";
import { keepInboxFresh, watchInbox } from "./inbox.js";
import { notifyOfInbox } from "./notifications.js";
import { listenForKeys } from "./shortcuts.js";
import { shareChangeStream, keepFresh } from "./live.js";
import { attemptSets, compare } from "./pages/compare.js";
import { costs } from "./pages/costs.js";
import { models } from "./pages/models.js";
import { goals } from "./pages/goals.js";
import { overview } from "./pages/overview.js";
import { review } from "./pages/review.js";
import { pullRequests } from "./pages/pull-requests.js";
import { run } from "./pages/run.js";
import { runs } from "./pages/runs.js";
import { space } from "./pages/space.js";
import { spaces } from "./pages/spaces.js";
import { tickets } from "./pages/tickets.js";
import { prose, toast } from "./components.js";
import { layout, showFullPageMessage } from "./layout.js";

// "all" shows a list, as in #/runs, and "one" a single item, as in #/runs/ID. Each is a function that draws into `root`,
// and keeps it up to date until `signal` aborts. "views" has an item's other pages, as in #/runs/ID/review.
// "key" is the letter of the keyboard shortcut, and "icon" is an SVG path.
const pages = [
  { path: "", title: "Overview", key: "o", all: overview, icon: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z" },
  { path: "runs", title: "Runs", key: "r", all: runs, one: run, views: { review }, icon: "M7 4l13 8-13 8z" },
  { path: "spaces", title: "Spaces", key: "s", all: spaces, one: space, icon: "M4 5h16v11H10l-6 4z" },
  { path: "pulls", title: "Pulls", key: "p", all: pullRequests, icon: "M6 3v18M18 21V9a3 3 0 0 0-3-3h-4M13 3l-3 3 3 3" },
  { path: "compare", title: "Compare", key: "a", all: attemptSets, one: compare, icon: "M9 20V5h6v15M3 20v-9h6M15 14h6v6H3" },
  { path: "goals", title: "Goals", key: "g", all: goals, icon: "M5 21V4h14l-3 4.5 3 4.5H5" },
  { path: "tickets", title: "Tickets", key: "t", all: tickets, icon: "M4 4h16v16H4zM8 12l3 3 5-6" },
  { path: "costs", title: "Costs", key: "c", all: costs, icon: "M5 20v-7M12 20V4M19 20V9" },
  { path: "models", title: "Models", key: "m", all: models, icon: "M7 7h10v10H7zM12 3v4M12 17v4M3 12h4M17 12h4" },
];
const workspaceKey = "dispatch.workspace";

/** Parses the URL's fragment, such as #/runs/ID?status=error. */
function address() {
  const [path, query] = location.hash.slice(2).split("?");
  const [name, id, view] = path.split("/");
  return { path, name, view, id: /^[\w-]+$/.test(id ?? "") && id, query: new URLSearchParams(query) };
}

/** Runs the console for a signed-in user, until the signal aborts. */
function start(signal, viewer) {
  const frame = layout(viewer, pages, (id) => {
    enter(id);
    history.replaceState(null, "", `#/${address().name}`);
    route();
  });
  /** Selects a workspace. */
  function enter(id) {
    if (id === scope.workspace) return;
    scope.workspace = id;
    frame.showWorkspaces(id);
    // A tab keeps its workspace over a reload, and a new tab starts in the last one that any tab entered.
    for (const storage of [sessionStorage, localStorage]) storage.setItem(workspaceKey, id);
    emit("acted");
  }

  let leave;
  async function route() {
    const { name, id, view, query } = address();
    const page = pages.find(({ path }) => path === name) ?? pages[0];
    // A link in a notification names the workspace that it is about.
    if (viewer.workspaces.some((workspace) => workspace.id === query.get("workspace"))) enter(query.get("workspace"));
    const root = h(".page");
    leave?.abort();
    leave = new AbortController();
    for (const open of document.querySelectorAll("dialog")) open.close();
    for (const note of document.querySelectorAll(".toast.quiet")) note.remove();
    frame.showPage(page);
    fill(frame.main, root).focus();
    const left = AbortSignal.any([signal, leave.signal]);
    try {
      const one = Object.hasOwn(page.views ?? {}, view) ? page.views[view] : page.one;
      const show = (id && one) || page.all;
      await show({ root, id, query, viewer, enter, retitle: frame.retitle, signal: left });
    } catch (error) {
      const back = id && h("p", h("a", { href: `#/${page.path}` }, `Go to ${page.title}`));
      fill(root, h(".callout.bad", { role: "alert" }, h("h1", "This page cannot be shown"), h("p", prose(error.message)), back));
      const again = () => setTimeout(() => left.aborted || route(), 1000);
      if (!(error instanceof RequestError)) bus.addEventListener("online", again, { once: true, signal: left });
    }
  }

  const lastId = sessionStorage.getItem(workspaceKey) ?? localStorage.getItem(workspaceKey);
  const last = viewer.workspaces.find(({ id }) => id === lastId);
  enter((last ?? viewer.workspaces.find((workspace) => workspace.default)).id);
  addEventListener("hashchange", route, { signal });
  listenForKeys(signal, pages);
  watchInbox(signal, ({ needed }) => frame.showNeeded(needed.length));
  notifyOfInbox(signal);
  async function readViewer() {
    Object.assign(viewer, await get("viewer"));
    if (viewer.workspaces.some(({ id }) => id === scope.workspace)) frame.showWorkspaces(scope.workspace);
    else location.reload(); // The user was removed from this workspace. Reloading selects another one.
  }
  return Promise.all([
    route(),
    shareChangeStream(signal),
    keepFresh(signal, readViewer, { rest: 10000 }),
    // The inbox fails if the user was removed from the workspace, which readViewer then notices.
    keepInboxFresh(signal).catch((error) => readViewer().then(() => Promise.reject(error))),
  ]);
}

// Pasting a new sign-in link into an open tab changes only the fragment, so the browser does not reload by itself.
addEventListener("hashchange", () => address().query.has("code") && location.reload());

const session = new AbortController();
const spentLink = "That link has been used, or has expired.";
let isLinkSpent = false;
bus.addEventListener("signedout", () => {
  session.abort();
  forgetUser();
  const how = ["Run ", h("code", "dispatch ui"), " for a link. Each link works once, within ten minutes."];
  showFullPageMessage("You are not signed in", isLinkSpent && `${spentLink} `, how);
});

try {
  const { path, query } = address();
  if (query.has("code")) {
    isLinkSpent = !(await signIn(query.get("code")));
    history.replaceState(null, "", `#/${path}`);
  }
  const viewer = await get("viewer");
  claimStorage(viewer.name);
  if (query.has("code") && query.has("workspace")) sessionStorage.setItem(workspaceKey, query.get("workspace"));
  const running = start(session.signal, viewer);
  if (isLinkSpent) toast(`${spentLink} You are still signed in as ${viewer.name}.`, "bad");
  isLinkSpent = false;
  await running;
} catch (error) {
  if (!session.signal.aborted) showFullPageMessage("The console cannot go on", error.message, " Reload the page to try again.");
  // This closes the stream of changes. A tab that cannot show approvals must not count as present to answer them.
  session.abort();
}
