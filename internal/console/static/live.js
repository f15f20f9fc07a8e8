// Keeps a page up to date, through any absence of the server.

import { Refusal, bus, request } from "./api.js";

/** pause ends after a time, or as soon as the user has changed something or the tab is shown or hidden. */
function pause(milliseconds) {
  return new Promise((resolve) => {
    const over = new AbortController();
    const end = () => resolve(over.abort());
    bus.addEventListener("changed", end, { signal: over.signal });
    document.addEventListener("visibilitychange", end, { signal: over.signal });
    setTimeout(end, milliseconds);
  });
}

/** poll calls refresh until the signal aborts, and rejects if the server refuses. */
export async function poll(signal, refresh, milliseconds = 2000) {
  while (!signal.aborted) {
    const rested = pause(document.hidden ? 15000 : milliseconds);
    try {
      await refresh();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      console.warn(error);
    }
    await rested;
  }
}

/** read hands over a stream's items in batches, and reports whether it came to its proper end. */
async function read(path, query, signal, take) {
  const response = await request(path, query, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read();
    if (done) return false;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    take(lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6))));
    if (lines.includes(": end")) return true;
  }
}

// A browser has six connections for all of a server's tabs, so only a visible tab follows a run, and only one holds the lease.

/** follow hands over each of a run's events once, in order, resuming after the last whenever the stream breaks. */
export async function follow(signal, runId, take) {
  const over = new AbortController();
  const wanted = AbortSignal.any([signal, over.signal]);
  let after = 0;
  await poll(
    wanted,
    async () => {
      if (document.hidden) return;
      const hidden = new AbortController();
      document.addEventListener("visibilitychange", () => hidden.abort(), { once: true, signal: wanted });
      const ended = await read(`runs/${runId}/events`, { after }, AbortSignal.any([wanted, hidden.signal]), (events) => {
        after = events.at(-1)?.seq ?? after;
        take(events);
      });
      if (ended) over.abort();
    },
    1000,
  );
}

/** attend makes the user count as an approver for as long as a tab is open. It asks for none of the feed's events. */
export function attend(signal) {
  const query = { workspace: "", approver: true, after: Number.MAX_SAFE_INTEGER };
  return navigator.locks.request("approver", { signal }, () => poll(signal, () => read("feed", query, signal, () => {}), 1000));
}
