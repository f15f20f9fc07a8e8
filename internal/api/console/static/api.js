// Calls the HTTP API, with the session that a link was exchanged for.

const sessionKey = "dispatch.session";

/** The bus tells of "offline", "online" and "signedout", that the server's data has "changed", that the user has "acted", and more. */
export const bus = new EventTarget();
export const tell = (what) => bus.dispatchEvent(new Event(what));

/** The workspace that calls are about. */
export const scope = { workspace: "" };

/** A Refusal is an answer that trying again would not change. */
export class Refusal extends Error {}

/** A LostAnswer leaves open whether the request was carried out. */
class LostAnswer extends Error {}

export async function signIn(code) {
  const response = await fetch("/login", { method: "POST", body: new URLSearchParams({ code }) });
  if (response.ok) localStorage.setItem(sessionKey, await response.text());
}

// Tabs share one session, so each starts afresh when another signs in or out.
addEventListener("storage", ({ key }) => key === sessionKey && location.reload());

export async function signOut() {
  await request("session", {}, { method: "DELETE" });
  forget();
}

function forget() {
  localStorage.removeItem(sessionKey);
  tell("signedout");
}

export async function request(path, query, options) {
  const given = Object.entries({ ...scope, ...query }).filter(([, value]) => value);
  const session = localStorage.getItem(sessionKey);
  const headers = { ...options?.headers, Authorization: `Bearer ${session}` };
  let response;
  try {
    response = await fetch(`/v1/${path}?${new URLSearchParams(given)}`, { ...options, headers, cache: "no-store" });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    tell("offline");
    throw new LostAnswer("The server does not answer. Try again once it is back.");
  }
  tell(response.status < 500 ? "online" : "offline");
  if (response.ok) return response;
  if (response.status === 401 && session === localStorage.getItem(sessionKey)) forget();
  const body = await response.json().catch(() => ({ error: response.statusText }));
  if ([502, 503, 504].includes(response.status)) throw new LostAnswer(body.error);
  throw new (response.status < 500 ? Refusal : Error)(body.error);
}

export const get = async (path, query) => (await request(path, query)).json();

const resendDelays = [300, 700, 2000];
const unansweredLife = 10 * 60 * 1000;

/** @type {Map<string, string>} The idempotency keys of requests that got no answer, so that a user's own second try happens once too. */
const unanswered = new Map();

/**
 * post sends a body under an idempotency key, and sends it again if the answer is lost.
 * @param {string} path
 * @param {object} [body]
 */
export async function post(path, body = {}) {
  const text = JSON.stringify(body);
  const identity = JSON.stringify([scope.workspace, path, text]);
  const key = unanswered.get(identity) ?? crypto.randomUUID();
  unanswered.delete(identity);
  for (let tries = 0; ; tries++) {
    try {
      return await postOnce(path, text, key);
    } catch (error) {
      if (!(error instanceof LostAnswer)) throw error;
      if (tries === resendDelays.length) {
        unanswered.set(identity, key);
        setTimeout(() => unanswered.get(identity) === key && unanswered.delete(identity), unansweredLife);
        throw error;
      }
    }
    await new Promise((resolve) => setTimeout(resolve, resendDelays[tries]));
  }
}

/** @param {string} path @param {string} body @param {string} key */
async function postOnce(path, body, key) {
  const response = await request(path, {}, { method: "POST", body, headers: { "Idempotency-Key": key } });
  tell("acted");
  return response.json().catch(() => {
    throw new LostAnswer("The server's answer broke off. Try again: nothing is done twice.");
  });
}
