// Calls the HTTP API, with the session that a link was exchanged for.

const sessionKey = "dispatch.session";

/** The bus tells of "offline", "online" and "signedout", that the server's data has "changed", that the user has "acted", and more. */
export const bus = new EventTarget();
export const tell = (what) => bus.dispatchEvent(new Event(what));

/** The workspace that calls are about. */
export const scope = { workspace: "" };

/** A Refusal is an answer that trying again would not change. */
export class Refusal extends Error {}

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
  const headers = { Authorization: `Bearer ${session}` };
  let response;
  try {
    response = await fetch(`/v1/${path}?${new URLSearchParams(given)}`, { ...options, headers, cache: "no-store" });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    tell("offline");
    throw new Error("The server does not answer. Try again once it is back.");
  }
  tell(response.status < 500 ? "online" : "offline");
  if (response.ok) return response;
  if (response.status === 401 && session === localStorage.getItem(sessionKey)) forget();
  const body = await response.json().catch(() => ({ error: response.statusText }));
  throw new (response.status < 500 ? Refusal : Error)(body.error);
}

export const get = async (path, query) => (await request(path, query)).json();

export async function post(path, body = {}) {
  const response = await request(path, {}, { method: "POST", body: JSON.stringify(body) });
  tell("acted");
  return response.json();
}
