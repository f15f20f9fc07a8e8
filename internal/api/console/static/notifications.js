// @ts-check
// Raises a notification of the browser for each new item of the inbox, once the user has asked for that.

import { bus, scope } from "./api.js";
import { watchInbox } from "./inbox.js";
import { button, runPage } from "./components.js";
import { spaced } from "./format.js";

/** @typedef {import("./types.js").InboxItem} Item */

const enabledKey = "dispatch.notify";
const maxBodyLength = 200;

const isSupported = "Notification" in window;
const isEnabled = () => isSupported && Notification.permission === "granted" && localStorage.getItem(enabledKey) === "true";

/** Makes the button that turns notifications on and off in this browser. */
export function notifyButton() {
  const show = () => {
    element.textContent = isEnabled() ? "Notifications are on" : "Notify me";
    element.setAttribute("aria-pressed", String(isEnabled()));
  };
  const element = button("", async () => {
    if (isEnabled()) localStorage.removeItem(enabledKey);
    else await enable();
    show();
  });
  show();
  return isSupported && element;
}

async function enable() {
  if ((await Notification.requestPermission()) !== "granted")
    throw new Error("The browser does not allow notifications from this page. Allow them in its settings for the site.");
  try {
    new Notification("Notifications are on", { body: "While the console is open, you are told when an agent needs you." });
  } catch {
    throw new Error(
      "This browser lets no page raise a notification. For a phone, the owner can send them to ntfy or Slack, with `dispatch trigger add`.",
    );
  }
  localStorage.setItem(enabledKey, "true");
}

/** @param {Item} item @returns {{title: string, body: string, page: string}} */
function describe({ approval, plan, failure, goal, pull, incident }) {
  if (approval) {
    const { agentName, action, text, runId } = approval;
    const title = action ? `${agentName} wants to use ${action.tool}` : `${agentName} asks`;
    return { title, body: action?.command ?? text, page: runPage(runId) };
  }
  if (plan) return { title: `${plan.agentName} has a plan`, body: (plan.plan ?? plan.proposal).goal, page: runPage(plan.id) };
  if (failure)
    return { title: `${failure.agentName}: ${spaced(failure.outcome)}`, body: failure.task, page: runPage(failure.id) };
  if (pull) return { title: `A pull request is ${pull.status}`, body: `${pull.title}: ${pull.reason}`, page: "#/pulls" };
  if (goal) return { title: `A goal has ended: ${spaced(goal.outcome)}`, body: goal.text, page: "#/goals" };
  return { title: "Incident", body: incident.text, page: "#/" };
}

/** Tells of the items that arrive while the user is elsewhere, and takes each notification back when its item has gone. @param {AbortSignal} signal */
export function notifyOfInbox(signal) {
  /** @type {Map<string, Notification | undefined>} */
  const known = new Map();
  let workspace = "";
  watchInbox(signal, (/** @type {{workspace: string, needed: Item[]}} */ inbox) => {
    // What waits when a workspace is first shown is no news.
    const isNews = inbox.workspace === workspace && inbox.workspace === scope.workspace;
    workspace = inbox.workspace;
    for (const item of inbox.needed.filter(({ id }) => !known.has(id)))
      known.set(item.id, isNews && isEnabled() && !document.hasFocus() ? raise(item) : undefined);
    for (const [id, notification] of known) {
      if (inbox.needed.some((item) => item.id === id)) continue;
      notification?.close();
      known.delete(id);
    }
  });
  bus.addEventListener("signedout", () => known.forEach((notification) => notification?.close()));
}

/** @param {Item} item */
function raise(item) {
  const { title, body, page } = describe(item);
  // Several tabs may raise it. The tag makes the browser show only one. Some desktops read markup in a body.
  const notification = new Notification(title, { body: body.slice(0, maxBodyLength).replaceAll("<", "‹"), tag: item.id });
  notification.onclick = () => {
    focus();
    location.assign(page);
  };
  return notification;
}
