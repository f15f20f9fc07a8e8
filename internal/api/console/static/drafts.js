// @ts-check
// Keeps what the user has typed and not sent, in this tab, until it is sent or discarded, or they sign out.

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */

/** @param {Control} control @returns {control is HTMLInputElement} */
const isCheckbox = (control) => control.type === "checkbox";

/** @param {string} key @param {string} text an empty one removes the draft */
export function storeDraft(key, text) {
  try {
    if (text) sessionStorage.setItem(key, text);
    else sessionStorage.removeItem(key);
  } catch {
    // The storage is full. The text is still in its box, and an older version must not come back in its place.
    sessionStorage.removeItem(key);
  }
}

/**
 * Fills a form from its draft, and stores each later change. Only the fields that the user has changed are kept, and only once
 * they have typed something: a ticked box alone, as in a dialog that deletes, must not come back unnoticed.
 * @param {HTMLFormElement} form
 * @param {string} key
 * @returns {{restored: boolean, forget: () => void}}
 */
export function keepDraft(form, key) {
  /** @type {Record<string, string | boolean>} */
  let changed = JSON.parse(sessionStorage.getItem(key) ?? "{}");
  const controlNamed = (/** @type {string} */ name) => /** @type {Control | null} */ (form.elements.namedItem(name));
  const hasText = () =>
    Object.entries(changed).some(([name, value]) => value && controlNamed(name)?.matches("textarea, input:not([type=checkbox])"));

  for (const [name, value] of Object.entries(changed)) {
    const control = controlNamed(name);
    if (!control) continue;
    if (isCheckbox(control)) control.checked = Boolean(value);
    else control.value = String(value);
    if (value) control.closest("details")?.setAttribute("open", "");
    control.dispatchEvent(new Event("change"));
  }
  form.addEventListener("input", (event) => {
    const control = /** @type {Control} */ (event.target);
    if (!control.name) return;
    changed[control.name] = isCheckbox(control) ? control.checked : control.value;
    storeDraft(key, hasText() ? JSON.stringify(changed) : "");
  });
  return {
    restored: hasText(),
    forget() {
      changed = {};
      storeDraft(key, "");
    },
  };
}

const userKey = "dispatch.user";

/** The session, which api.js looks after, and the settings that belong to the browser and not to a user. */
const lastingKeys = ["dispatch.session", "dispatch.notify", "dispatch.sideBySide"];

/** Removes all else that the console has stored. The origin is the console's alone. @param {Storage} storage */
function wipe(storage) {
  for (const key of Object.keys(storage)) if (!lastingKeys.includes(key)) storage.removeItem(key);
}

export function forgetUser() {
  wipe(sessionStorage);
  wipe(localStorage);
}

/** Removes what another user has left, as when a link was opened without signing out first. @param {string} name */
export function claimStorage(name) {
  for (const storage of [sessionStorage, localStorage]) {
    if ((storage.getItem(userKey) ?? name) !== name) wipe(storage);
    storage.setItem(userKey, name);
  }
}
