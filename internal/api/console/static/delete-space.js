// The dialogs that delete a space, and its saved work.

import { request, emit } from "./api.js";
import { h } from "./dom.js";
import { button, dialog, toast } from "./components.js";
import { checkbox } from "./fields.js";

/**
 * Deletes a space, and goes to the list of spaces.
 * @param {string} id
 * @param {{purge?: boolean, force?: boolean}} options
 */
async function remove(id, options) {
  const response = await request(`spaces/${id}`, options, { method: "DELETE" });
  const { name, purged } = await response.json();
  emit("acted");
  toast(purged ? `Deleted the space ${name} and its saved work.` : `Deleted the space ${name}. Its saved work stays.`, "good");
  location.hash = "#/spaces";
}

/**
 * The button that asks whether to delete a space, and how much of it.
 * @param {{id: string, name: string}} space
 * @returns {HTMLElement}
 */
export const deleteSpaceButton = ({ id, name }) =>
  button("Delete", () =>
    dialog(
      `Delete the space ${name}?`,
      [
        h("p", "Its worktrees are deleted. The work that its runs saved can still be fetched, unless you delete that too."),
        checkbox("Give up any files that could not be saved", "force"),
        checkbox("Delete its saved work too, for good", "purge"),
      ],
      "Delete the space",
      ({ force, purge }) => remove(id, { force: Boolean(force), purge: Boolean(purge) }),
    ),
  );

/**
 * The button that asks whether to delete the saved work of a run's space. The space may have been deleted already.
 * @param {{spaceId: string, spaceName: string}} run
 * @returns {HTMLElement}
 */
export const deleteWorkButton = ({ spaceId, spaceName }) =>
  button("Delete saved work", () =>
    dialog(
      `Delete the saved work of ${spaceName}?`,
      h("p", "The space and the work of all its runs are deleted for good. Logs and transcripts stay."),
      "Delete for good",
      () => remove(spaceId, { purge: true }),
    ),
  );
