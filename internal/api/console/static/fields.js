// @ts-check
// Form fields that several dialogs have.

import { get } from "./api.js";
import { h } from "./dom.js";
import { field, select } from "./components.js";

export const modes = ["chat", "plan", "review", "orchestrate"].map((mode) => [mode, mode]);

/** Splits a list that has spaces or commas between its items. @param {string} text */
export const words = (text) => text.split(/[\s,]+/).filter(Boolean);

/** Turns the value of a dollarsField into cents. An empty one gives 0, which the API takes for "not given". @param {string} dollars */
export const cents = (dollars) => Math.round(Number(dollars) * 100);

/** @param {string} label @param {string} name @param {string} [placeholder] @param {object} [more] other attributes */
export const textField = (label, name, placeholder, more) =>
  field(label, h("input", { name, placeholder, autocomplete: "off", ...more }));

/** @param {string} label @param {string} placeholder @param {object} [more] other attributes */
export const dollarsField = (label, placeholder, more) =>
  textField(label, "budget", placeholder, { type: "number", min: 0.01, step: 0.01, ...more });

/** @param {string} label @param {string} name @param {object} [more] other attributes */
export const checkbox = (label, name, more) =>
  h("label.check", h("input", { type: "checkbox", name, ...more }), h("span", label));

/** Makes a group of fields that starts folded. @param {string} title @param {...unknown} fields */
export const folded = (title, ...fields) => h("details.folded", h("summary", title), h(".fields", fields));

/** Makes the field "model". Its suggestions come later, since a slow server may have to be asked. @param {string} placeholder @param {object} [more] */
export function modelField(placeholder, more) {
  const suggestions = h("datalist", { id: "models" });
  /** @param {{models: {model: string, credential?: string}[]}} listing */
  const suggest = ({ models }) =>
    suggestions.append(...models.filter(({ credential }) => !credential).map(({ model }) => h("option", { value: model })));
  get("models").then(suggest, () => {}); // The field works without suggestions.
  return [textField("Model", "model", placeholder, { list: "models", ...more }), suggestions];
}

const efforts = ["none", "minimal", "low", "medium", "high", "xhigh", "max"].map((level) => [level, level]);

/** @param {string} usual what applies if none is chosen */
export const effortField = (usual) => field("Effort", select({ name: "effort" }, [["", usual], ...efforts]));

export const attemptsField = () => textField("Attempts for each model", "attempts", "1", { type: "number", min: 1, max: 10 });

/** @param {object} [more] other attributes */
export const silenceField = (more) => textField("Time without output", "silence", "As in 30m", more);

/** @param {string} [usual] the limit that applies if none is given @param {object} [more] other attributes */
export const memoryField = (usual, more) => textField("Memory limit", "memory", usual ? `Now ${usual}` : "As in 4G", more);

/** Turns the fields "budget", "silence" and "memory" into those of a request. @param {import("./types.js").Fields} fields */
export const limitsOf = ({ budget, silence, memory }) => ({
  budgetCents: cents(budget),
  silence: silence.trim() || undefined,
  memory: memory.trim() || undefined,
});
