// @ts-check
// What the overview shows in a workspace that has had no run: the steps to the first one.

import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, button } from "./components.js";
import { plural } from "./format.js";
import { newRun } from "./run-form.js";

/** @typedef {{models: number, repos: string[], isOwner: boolean}} Readiness */

/** Finds out what a first run still lacks. @param {import("./types.js").Viewer} viewer @returns {Promise<Readiness>} */
export async function readReadiness(viewer) {
  const [{ models }, repos] = await Promise.all([get("models"), get("repos")]);
  return { models: models.length, repos, isOwner: Boolean(viewer.owner) };
}

/** @param {string} title @param {boolean} isMissing @param {...unknown} text */
const step = (title, isMissing, ...text) =>
  h("li", h(".byline", h("strong", title), isMissing && badge(["missing", "warn"])), text);

/** @param {Readiness} readiness @param {() => void} checkAgain */
function keyStep({ models, isOwner }, checkAgain) {
  if (models)
    return step("A model", false, h("p", "Your keys reach ", h("a", { href: "#/models" }, plural(models, "model")), "."));
  return step(
    "A model",
    true,
    h(
      "p",
      `No provider's key is set, and the console may not store one. ${isOwner ? "Do" : "Ask the server's owner to do"} this once, in a terminal:`,
    ),
    h("pre", "dispatch credentials set anthropic"),
    h("p.sub", "It asks for the key. For another provider, write openai or gemini."),
    h(".actions", button("Check again", checkAgain)),
  );
}

/** @param {Readiness} readiness */
function repoStep({ repos, isOwner }) {
  if (repos.length) return step("A repo", false, h("p", `This workspace has ${repos.join(", ")}.`));
  if (isOwner)
    return step(
      "A repo",
      false,
      h("p", "Have a git URL ready, or the path of a checkout on the server's machine. The agent works in a copy."),
    );
  const command = h("code", "dispatch apply");
  return step(
    "A repo",
    true,
    h("p", "This workspace has none. Only the server's owner can link one, in the team file, with ", command, " in a terminal."),
  );
}

/** @param {Readiness} readiness @param {() => void} checkAgain */
export const firstRun = (readiness, checkAgain) => [
  h("h2", "Your first run"),
  h(
    "ol.card.first-run",
    keyStep(readiness, checkAgain),
    repoStep(readiness),
    step(
      "A task",
      false,
      h("p", "Say what you want done. You can follow the agent, review its work, and then land that or open a pull request."),
      h(".actions", newRun("Start your first run")),
    ),
  ),
];
