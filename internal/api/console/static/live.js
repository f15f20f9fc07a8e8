// Keeps pages up to date from the server's event streams, and reconnects when the server has been away.

import { RequestError, bus, request, emit } from "./api.js";

// The server sends a keep-alive every few seconds, so a stream that is silent for this long has broken.
const silenceLimit = 15000;

// A browser opens at most six connections to one server, for all tabs together. To stay under that limit, one tab listens for
// changes and passes them on through this channel, and only visible tabs follow a run's events.
const tabs = new BroadcastChannel("changes");
tabs.onmessage = () => emit("changed");
document.addEventListener("visibilitychange", () => emit(document.hidden ? "hidden" : "shown"));

/**
 * Resolves when the bus emits one of the events, when the signal aborts, or when the time limit has passed.
 * @param {AbortSignal} signal
 * @param {string[]} events
 * @param {number} [limit] in milliseconds
 */
function waitForEvent(signal, events, limit) {
  return new Promise((resolve) => {
    const over = new AbortController();
    const end = () => {
      over.abort();
      resolve();
    };
    for (const event of events) bus.addEventListener(event, end, { signal: over.signal });
    signal.addEventListener("abort", end, { signal: over.signal });
    if (limit) setTimeout(end, limit);
    if (signal.aborted) end();
  });
}

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const waitUntilVisible = (signal) => document.hidden && waitForEvent(signal, ["shown"]);

/** Runs work, and reports whether it succeeded. It throws only if the server refused a request, since a retry cannot fix that. */
async function attempt(work) {
  try {
    await work();
    return true;
  } catch (error) {
    if (error instanceof RequestError) throw error;
    if (error.name !== "AbortError") console.warn(error);
    return false;
  }
}

/**
 * Calls refresh now, and again after each change on the server, until the signal aborts.
 *
 * Calls are at least `rest` milliseconds apart, unless the user has just acted. A hidden tab stops refreshing until it is
 * shown again. With `evenHidden` it goes on, at a slower pace.
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} refresh
 * @param {{rest?: number, evenHidden?: boolean}} [options]
 */
export async function keepFresh(signal, refresh, { rest = 1000, evenHidden = false } = {}) {
  while (!signal.aborted) {
    const stale = waitForEvent(signal, ["changed", "acted"]);
    const rested = waitForEvent(signal, ["acted", "shown"], document.hidden ? 5000 : rest);
    if (await attempt(refresh)) await stale;
    await rested;
    if (!evenHidden) await waitUntilVisible(signal);
  }
}

/**
 * Reads a stream of server-sent events, and passes their data to `take` in batches.
 * @returns {Promise<boolean>} true if the server ended the stream, false if the connection closed early
 */
async function readStream(path, query, signal, take) {
  const broken = new AbortController();
  const response = await request(path, query, { signal: AbortSignal.any([signal, broken.signal]) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const watchdog = setTimeout(() => broken.abort(), silenceLimit);
    const { value, done } = await reader.read();
    clearTimeout(watchdog);
    if (done) return false;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    const items = lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
    if (items.length) take(items);
    if (lines.includes(": end")) return true;
  }
}

/** Passes a run's events to `take`, in order and each once. If the stream breaks, it resumes after the last event. */
export async function follow(signal, runId, take) {
  let after = 0;
  let ended = false;
  const keep = (events) => {
    after = events.at(-1).seq;
    take(events);
  };
  while (!ended && !signal.aborted) {
    await waitUntilVisible(signal);
    const rested = sleep(1000);
    const hidden = new AbortController();
    waitForEvent(signal, ["hidden"]).then(() => hidden.abort());
    await attempt(async () => {
      ended = await readStream(`runs/${runId}/events`, { after }, hidden.signal, keep);
    });
    await rested;
  }
}

/** Passes the server's change events on to all tabs. While it is connected, the server counts the user as present to answer approvals. */
async function listenForChanges(signal) {
  const changed = () => {
    emit("changed");
    tabs.postMessage("changed");
  };
  while (!signal.aborted) {
    const rested = sleep(1000);
    await attempt(() => readStream("changes", { workspace: "", approver: true }, signal, changed));
    // The stream has broken. Every tab now reads its lists again, and so finds out whether it is offline or signed out.
    changed();
    await rested;
  }
}

/**
 * Makes sure that exactly one open tab listens for changes: the one that holds a Web Lock.
 * A tab steals the lock when it becomes visible, because the browser may freeze hidden tabs.
 */
export async function shareChangeStream(signal) {
  for (let steal = !document.hidden; !signal.aborted;) {
    const turn = new AbortController();
    const over = AbortSignal.any([signal, turn.signal]);
    const lost = navigator.locks.request("changes", steal ? { steal } : { signal: over }, () => listenForChanges(over));
    steal = await Promise.race([waitForEvent(over, ["shown"]).then(() => true), attempt(() => lost).then(() => false)]);
    turn.abort();
  }
}
