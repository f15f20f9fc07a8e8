// The models that this user can run, with their limits and prices.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { heading, prose, section } from "../components.js";
import { count, listed } from "../format.js";

/**
 * @typedef {object} ListedModel One entry of GET /v1/models.
 * @property {string} model
 * @property {string} [shortName]
 * @property {{input: number, output: number}} [price] Dollars for a million tokens.
 * @property {number} [context]
 * @property {number} [maxOutput]
 * @property {string[]} [efforts]
 * @property {boolean} [images]
 * @property {string} [key] Where the credential comes from.
 * @property {string} [credential] The stored credential that a run must name.
 */

/**
 * @param {ListedModel} entry
 * @returns {HTMLElement}
 */
function row({ model, shortName, price, context, maxOutput, efforts, images, key, credential }) {
  const details = listed(
    context && `${count(context)} tokens of context`,
    maxOutput && `${count(maxOutput)} of output`,
    efforts?.length && `effort ${efforts[0]} to ${efforts.at(-1)}`,
    images && "images",
    credential ? `with the credential ${credential}` : key,
  );
  return h(
    ".row.whole",
    h(".what", h(".title", listed(model, shortName)), h(".sub", details)),
    h(".figures", price ? `$${price.input} in, $${price.output} out` : "No known price"),
  );
}

/**
 * Shows the page.
 * @param {{root: HTMLElement}} page
 * @returns {Promise<void>}
 */
export async function models({ root }) {
  const listing = await get("models");
  const rows = section(
    "Prices for a million tokens",
    "No key is set. The owner stores one in a terminal, with dispatch credentials set.",
    row,
  );
  fill(
    root,
    heading("Models"),
    listing.problems?.map((problem) => h(".callout.bad", h("p", prose(problem)))),
    rows,
    h("p.sub", `The catalogue is from ${listing.source}, taken on ${listing.date}.`),
  );
  rows.show(listing.models);
}
