// Keeps a page up to date, through any absence of the server.

import { Refusal, bus, request, tell } from "./api.js";

// The server sends a keep-alive every few seconds, so a stream that is silent for this long has broken.
const silenceLimit = 15000;

// A browser has six connections for all of a server's tabs. So one tab listens for changes and tells the others, and only
// a visible tab follows a run.
const tabs = new BroadcastChannel("changes");
tabs.onmessage = () => tell("changed");
document.addEventListener("visibilitychange", () => tell(document.hidden ? "hidden" : "shown"));

/** next resolves at the first of some events of the bus, once the signal aborts, or after a limit in milliseconds. */
function next(signal, events, limit) {
  return new Promise((resolve) => {
    const over = new AbortController();
    const end = () => resolve(over.abort());
    for (const event of events) bus.addEventListener(event, end, { signal: over.signal });
    signal.addEventListener("abort", end, { signal: over.signal });
    if (limit) setTimeout(end, limit);
    if (signal.aborted) end();
  });
}

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const visible = (signal) => document.hidden && next(signal, ["shown"]);

/** attempt reports whether the work succeeded, and rejects only if the server refuses it. */
async function attempt(work) {
  try {
    await work();
    return true;
  } catch (error) {
    if (error instanceof Refusal) throw error;
    if (error.name !== "AbortError") console.warn(error);
    return false;
  }
}

/**
 * keepFresh calls refresh now and after each change, until the signal aborts. It rests between calls, unless the user has acted.
 * A hidden tab waits to be shown, or with evenHidden only rests for longer.
 */
export async function keepFresh(signal, refresh, { rest = 1000, evenHidden = false } = {}) {
  while (!signal.aborted) {
    const stale = next(signal, ["changed", "acted"]);
    const rested = next(signal, ["acted", "shown"], document.hidden ? 5000 : rest);
    if (await attempt(refresh)) await stale;
    await rested;
    if (!evenHidden) await visible(signal);
  }
}

/** read hands over a stream's items in batches, and reports whether it came to its proper end. */
async function read(path, query, signal, take) {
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

/** follow hands over each of a run's events once, in order, resuming after the last whenever the stream breaks. */
export async function follow(signal, runId, take) {
  let [after, ended] = [0, false];
  const keep = (events) => {
    after = events.at(-1).seq;
    take(events);
  };
  while (!ended && !signal.aborted) {
    await visible(signal);
    const [rested, hidden] = [sleep(1000), new AbortController()];
    next(signal, ["hidden"]).then(() => hidden.abort());
    await attempt(async () => (ended = await read(`runs/${runId}/events`, { after }, hidden.signal, keep)));
    await rested;
  }
}

/** listen passes changes on to all tabs, which also makes the user count as an approver. */
async function listen(signal) {
  const changed = () => {
    tell("changed");
    tabs.postMessage("changed");
  };
  while (!signal.aborted) {
    const rested = sleep(1000);
    await attempt(() => read("changes", { workspace: "", approver: true }, signal, changed));
    changed(); // so that every tab learns why the stream broke
    await rested;
  }
}

/** attend has one of the open tabs listen. A tab that is shown takes the job, since the browser may freeze the others. */
export async function attend(signal) {
  for (let steal = !document.hidden; !signal.aborted;) {
    const turn = new AbortController();
    const over = AbortSignal.any([signal, turn.signal]);
    const lost = navigator.locks.request("changes", steal ? { steal } : { signal: over }, () => listen(over));
    steal = await Promise.race([next(over, ["shown"]).then(() => true), attempt(() => lost).then(() => false)]);
    turn.abort();
  }
}
