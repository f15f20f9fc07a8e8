// @ts-check
// The controls that change a space's mode, refresh it, and hand it back.

import { post } from "./api.js";
import { h } from "./dom.js";
import { button, dialog, field, select, toast } from "./components.js";
import { checkbox, modes } from "./fields.js";

/** Makes the menu that sets the mode of a space's next runs. @param {{id: string, mode: string}} space */
export function modeMenu({ id, mode }) {
  async function onchange() {
    try {
      await post(`spaces/${id}/mode`, menu.value);
    } catch (error) {
      menu.value = mode;
      toast(error.message, "bad");
    }
  }
  const options = modes.map(([name]) => [name, `${name} mode`]);
  const menu = select({ name: "mode", "aria-label": "Mode of the next runs", onchange }, options, mode);
  return menu;
}

/** @param {string} spaceId */
export function askToRefresh(spaceId) {
  const content = [
    h(
      "p",
      "Its files are replaced by the newest commit of its branch or pull request. The work of earlier runs stays saved, and the conversation stays.",
    ),
    checkbox("Give up any files that could not be saved", "force"),
  ];
  dialog("Refresh this space?", content, "Refresh the space", async ({ force }) => {
    const report = await post(`spaces/${spaceId}/refresh`, {}, { force: Boolean(force) });
    toast(report || "Its next run starts from the newest commit.", "good");
  });
}

/** Makes the button that ends a take-over. @param {string} spaceId */
export const handBackButton = (spaceId) =>
  button("Hand back", () =>
    dialog(
      "Hand the space back to its agent?",
      field("A note for the agent", h("textarea", { name: "text", rows: 2, placeholder: "Optional" })),
      "Hand it back",
      ({ text }) => post(`spaces/${spaceId}/hand-back`, { text: text.trim() }),
    ),
  );
