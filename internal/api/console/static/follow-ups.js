// @ts-check
// A space's follow-ups: the list of those to come, and the dialog that schedules one.

import { emit, post, request } from "./api.js";
import { checkCommand } from "./commands.js";
import { checkbox } from "./fields.js";
import { h } from "./dom.js";
import { button, dialog, field, section, select } from "./components.js";
import { listed } from "./format.js";

/**
 * @typedef {object} FollowUp
 * @property {string} id
 * @property {string} text
 * @property {string} agentName
 * @property {string} nextAt
 * @property {string} [every]
 * @property {string} [cron]
 * @property {string} [timeZone]
 * @property {boolean} [newSpace]
 */

const kinds = [
  ["in", "Once, after"],
  ["at", "Once, at"],
  ["every", "Every"],
  ["cron", "By a cron line"],
];
/** @type {Record<string, string>} */
const examples = { in: "30m", at: "2030-01-31 09:00", every: "1d", cron: "0 9 * * 1-5" };

/** @param {FollowUp} followUp */
function row({ id, text, agentName, nextAt, every, cron, timeZone = "UTC", newSpace }) {
  const cancel = () =>
    dialog("Cancel this follow-up?", h("p.plain.excerpt", text), "Cancel the follow-up", async () => {
      await request(`follow-ups/${id}`, {}, { method: "DELETE" });
      emit("acted");
    });
  const next = new Date(nextAt).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const repeats = (every && `every ${every}`) || cron;
  return h(
    ".row",
    h(
      ".what",
      h(".title", { title: text }, text),
      h(
        "div",
        h("span.sub", listed(agentName, `next on ${next}`, repeats && `${repeats} (${timeZone})`, newSpace && "in a new space")),
      ),
    ),
    h(".figures", button("Cancel", cancel, "ghost")),
  );
}

/** Makes the list. Call the element's show(followUps) to fill it. */
export const followUpList = () => section("Follow-ups", "", row);

/** @param {string} spaceId */
export const scheduleButton = (spaceId) => button("Schedule", () => askForFollowUp(spaceId));

/** @param {string} spaceId */
function askForFollowUp(spaceId) {
  const when = h("input", { name: "when", required: true, placeholder: examples.in });
  const kind = select({ name: "kind", onchange: () => (when.placeholder = examples[kind.value]) }, kinds);
  const zones = Intl.supportedValuesOf("timeZone").map((value) => h("option", { value }));
  const content = [
    field("Message", h("textarea", { name: "text", rows: 3, required: true })),
    h(".pair", field("Send it", kind), field("When", when)),
    field("Time zone", h("input", { name: "timeZone", list: "zones", value: Intl.DateTimeFormat().resolvedOptions().timeZone })),
    h("datalist", { id: "zones" }, zones),
    checkbox("Start each run in a new space, from the repo as it is then", "newSpace"),
  ];
  dialog("Schedule a follow-up", content, "Schedule it", async (fields) => {
    await checkCommand(fields.text);
    const body = {
      text: fields.text,
      [fields.kind]: fields.when.trim(),
      timeZone: fields.timeZone.trim(),
      newSpace: Boolean(fields.newSpace),
    };
    return post("follow-ups", body, { space: spaceId });
  });
}
