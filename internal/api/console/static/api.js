// Calls the HTTP API. Requests carry the session that the browser got in exchange for its sign-in link.

const sessionKey = "dispatch.session";

/**
 * The event bus of the page. Its events carry no data:
 *
 * - "online", "offline": the server did or did not answer the last request.
 * - "signedout": the session has ended.
 * - "changed": data on the server has changed, so lists are worth reading again.
 * - "acted": the user has changed something, so lists should be read again at once.
 * - "shown", "hidden": the tab has become visible or invisible.
 * - "inbox": the inbox has been read again.
 */
export const bus = new EventTarget();
export const emit = (name) => bus.dispatchEvent(new Event(name));

/** The query parameters that go with every request: the workspace that the user has selected. */
export const scope = { workspace: "" };

/** The server refused the request (status 4xx), so sending it again would not help. */
export class RequestError extends Error {}

/** The response did not arrive, so the request may or may not have been carried out. */
class NoResponseError extends Error {}

/** Exchanges the one-time code of a sign-in link for a session, and stores that. It returns false if the link is spent. */
export async function signIn(code) {
  const response = await fetch("/login", { method: "POST", body: new URLSearchParams({ code }) });
  if (response.ok) localStorage.setItem(sessionKey, await response.text());
  else if (response.status !== 401) throw new Error("The server could not sign you in.");
  return response.ok;
}

// All tabs share one session, so a tab reloads when another one signs in or out.
addEventListener("storage", ({ key, newValue }) => {
  if (key !== sessionKey) return;
  if (newValue) location.reload();
  else emit("signedout");
});

/** Ends the session. The browser forgets it at once, even if the server cannot be told. It returns whether the server was. */
export function signOut() {
  const told = request("session", {}, { method: "DELETE", keepalive: true });
  forgetSession();
  return told.then(
    () => true,
    (error) => error instanceof RequestError,
  );
}

function forgetSession() {
  localStorage.removeItem(sessionKey);
  emit("signedout");
}

/**
 * Sends one request, and returns the response if it is a success.
 * @param {string} path the route, without /v1/
 * @param {object} [query] parameters; those that are empty or false are left out
 * @param {RequestInit} [options]
 * @returns {Promise<Response>}
 */
export async function request(path, query, options) {
  const given = Object.entries({ ...scope, ...query }).filter(([, value]) => value);
  const session = localStorage.getItem(sessionKey);
  const headers = { ...options?.headers, Authorization: `Bearer ${session}` };
  let response;
  try {
    response = await fetch(`/v1/${path}?${new URLSearchParams(given)}`, { ...options, headers, cache: "no-store" });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    emit("offline");
    throw new NoResponseError("The server does not answer. Try again once it is back.");
  }
  emit(response.status < 500 ? "online" : "offline");
  if (response.ok) return response;
  if (response.status === 401 && session === localStorage.getItem(sessionKey)) forgetSession();
  const body = await response.json().catch(() => ({ error: response.statusText }));
  if ([502, 503, 504].includes(response.status)) throw new NoResponseError(body.error);
  if (response.status < 500) throw Object.assign(new RequestError(body.error), { status: response.status });
  throw new Error(body.error);
}

export const get = async (path, query) => (await request(path, query)).json();

const resendDelays = [300, 700, 2000];
const unansweredKeyLifetime = 10 * 60 * 1000;

/**
 * The idempotency keys of requests that got no response, by request. If the user tries the same thing again,
 * the key is reused, so the server still carries it out only once.
 * @type {Map<string, string>}
 */
const unanswered = new Map();

/**
 * Sends a JSON body with an idempotency key, and sends it again a few times if no response arrives.
 * @param {string} path
 * @param {object | string} [body]
 * @param {object} [query]
 */
export async function post(path, body = {}, query = {}) {
  const text = JSON.stringify(body);
  const identity = JSON.stringify([scope.workspace, path, query, text]);
  const key = unanswered.get(identity) ?? crypto.randomUUID();
  unanswered.delete(identity);
  for (let tries = 0; ; tries++) {
    try {
      return await postOnce(path, query, text, key);
    } catch (error) {
      if (!(error instanceof NoResponseError)) throw error;
      if (tries === resendDelays.length) {
        unanswered.set(identity, key);
        setTimeout(() => unanswered.get(identity) === key && unanswered.delete(identity), unansweredKeyLifetime);
        throw error;
      }
    }
    await new Promise((resolve) => setTimeout(resolve, resendDelays[tries]));
  }
}

/** @param {string} path @param {object} query @param {string} body @param {string} key */
async function postOnce(path, query, body, key) {
  const response = await request(path, query, { method: "POST", body, headers: { "Idempotency-Key": key } });
  emit("acted");
  return response.json().catch(() => {
    throw new NoResponseError("The server's answer broke off. Try again: nothing is done twice.");
  });
}
