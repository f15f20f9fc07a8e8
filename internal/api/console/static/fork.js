// @ts-check
// The dialog that shows what a step changed, and forks from it.

import { get, post, request, scope } from "./api.js";
import { checkCommand } from "./commands.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { dialog, field, runPage } from "./components.js";
import { attemptsField, cents, dollarsField, effortField, modelField, textField } from "./fields.js";
import { startOneOrSeveral } from "./run-form.js";

/** @typedef {{step: number, tool: string, input: string, failed?: boolean, noCheckpoint?: string}} Step */

/** @param {object} forkRequest */
const startFork = async (forkRequest) => location.assign(runPage((await post("runs", { request: forkRequest })).id));

/** @param {{id: string, model: string}} run @param {Step} step */
export async function showStep(run, step) {
  const title = `Step ${step.step}: ${step.tool}`;
  if (step.noCheckpoint) return dialog(title, h("p", `This step has no checkpoint: ${step.noCheckpoint}.`));
  const patch = await (await request(`runs/${run.id}/diff`, { step: step.step })).text();
  const content = [
    h("p", h("code", step.input)),
    h(".step-diff", { tabindex: 0 }, patch ? diff(patch) : h("p.empty", "It changed no file.")),
    field(
      "What the fork should do",
      h("textarea", { name: "prompt", rows: 2, autofocus: true, placeholder: "Go on with the task" }),
    ),
    h(".pair", modelField(`${run.model}, or several`), effortField("As before")),
    h(".pair", attemptsField(), dollarsField("Budget in dollars", "The repo's own")),
    textField("Check", "check", "As before"),
    h(
      "p.sub",
      "A fork is a new space with the files and the conversation up to here. Ignored files, and what later steps pushed, are not taken back.",
    ),
  ];
  /** @param {import("./types.js").Fields} fields */
  async function fork(fields) {
    const { prompt, effort, check, budget } = fields;
    await checkCommand(prompt);
    const wanted = {
      ...scope,
      fork: { run: run.id, step: step.step },
      prompt: prompt.trim(),
      effort,
      check: check.trim(),
      budgetCents: cents(budget),
    };
    await startOneOrSeveral(wanted, fields, startFork);
  }
  dialog(title, content, "Fork from here", fork, { draftKey: `Fork ${run.id} ${step.step}` });
}

/** Offers to fork from the last step that succeeded and has a checkpoint. @param {{id: string, model: string}} run */
export async function showLastGoodStep(run) {
  /** @type {Step[]} */
  const steps = await get(`runs/${run.id}/steps`);
  const step = steps.findLast(({ failed, noCheckpoint }) => !failed && !noCheckpoint);
  if (!step)
    throw new Error("This run has no step that succeeded, so there is none to fork from. Reply to it, or start a new run.");
  await showStep(run, step);
}
