// The list of runs, with filters and a bulk retry of failed runs.

import { get, post, scope, emit } from "../api.js";
import { fill, h } from "../dom.js";
import { keepFresh } from "../live.js";
import { button, dialog, field, heading, runRow, section, select, toast } from "../components.js";
import { newRun } from "../run-form.js";
import { dollarsField, folded, limitsOf, memoryField, silenceField } from "../fields.js";
import { listed, plural, shortId, spaced } from "../format.js";

const families = ["silentRun", "processLost", "transientUpstream", "sandboxInfrastructure", "budgetExceeded", "unknown"];
const choices = {
  status: [
    ["", "Any outcome"],
    ["pending,running", "Not ended"],
    ["waiting", "Waiting"],
    ["pausing,paused", "Paused"],
    ["delivered", "Delivered"],
    ["verified", "Delivered and verified"],
    ["landed", "Landed"],
    ["not delivered", "Not delivered"],
    ["check failed", "Check failed"],
    ["gave up", "Gave up"],
    ["failed", "Failed"],
    ["stopped", "Stopped"],
    ["retried", "Retried"],
    ["retryable", "Failed or stopped, not retried"],
    ["denied", "With a denied action"],
  ],
  family: [["", "Any cause"], ...families.map((family) => [family, spaced(family)])],
  since: [
    ["", "Any time"],
    ["1h", "Last hour"],
    ["1d", "Last day"],
    ["7d", "Last week"],
    ["30d", "Last 30 days"],
  ],
};
const labels = { status: "Outcome", family: "Cause", since: "Time", agent: "Agent" };
const maxLimit = 10000;

export async function runs({ root, query, signal }) {
  const agents = [["", "Any agent"], ...(await get("agents")).map(({ name }) => [name, name])];
  const onchange = () => {
    history.replaceState(null, "", `#/runs?${new URLSearchParams(filter())}`);
    emit("acted");
  };
  const selects = Object.entries({ ...choices, agent: agents }).map(([name, options]) => {
    // A link may filter by any word that the API takes.
    const chosen = query.get(name) ?? "";
    const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
    return select({ name, "aria-label": labels[name], onchange }, all, chosen);
  });
  const filter = () => Object.fromEntries(selects.filter(({ value }) => value).map(({ name, value }) => [name, value]));

  let loaded = [];
  let limit = 100;
  const search = h("input", {
    type: "search",
    placeholder: "Find among these",
    "aria-label": "Find among these runs",
    oninput: show,
  });
  const rows = section("", "No run matches.", runRow);
  const showMore = () => {
    limit = Math.min(maxLimit, 2 * limit);
    onchange();
  };
  const more = button("Show more", showMore, "more");
  function show() {
    rows.show(
      loaded.filter((run) =>
        listed(run.id, run.task, run.spaceName, run.summary).toLowerCase().includes(search.value.toLowerCase()),
      ),
    );
    more.hidden = loaded.length < limit;
  }
  more.hidden = true;
  fill(
    root,
    heading(
      "Runs",
      h(
        ".actions",
        button("Retry failed…", () => retryFailed(filter())),
        newRun(),
      ),
    ),
    h(".filters", search, selects),
    rows,
    more,
  );

  await keepFresh(signal, async () => {
    loaded = await get("runs", { ...filter(), limit });
    show();
  });
}

/** Shows what a bulk retry would do. If the user confirms, it retries exactly the runs that were shown. */
async function retryFailed(filter) {
  const replays = await post("retries", { ...scope, ...filter, status: "error", pace: "0s", dryRun: true });
  const idsToRetry = (all) => all.filter(({ skipped }) => !skipped).map(({ run }) => run.id);
  const runs = idsToRetry(replays);
  const row = ({ run, skipped }) =>
    h(
      ".row",
      h(
        ".what",
        h(".title", run.task),
        h(".sub", listed(shortId(run.id), run.agentName, skipped ? `left alone: ${skipped}` : run.summary)),
      ),
    );
  const content = [
    h("p.sub", "These are the failed runs of the chosen cause, time and agent."),
    h(".rows.scroll", { tabindex: 0, "data-empty": "No failed run matches." }, replays.map(row)),
    runs.length > 1 && field("Time between starts", h("input", { name: "pace", value: "2s", required: true })),
    runs.length > 0 &&
      folded("New limits for each", dollarsField("Budget in dollars", "As before"), h(".pair", silenceField(), memoryField())),
  ];
  dialog(
    "Retry failed runs",
    content,
    runs.length && `Retry ${plural(runs.length, "run")}`,
    async ({ pace = "0s", ...limits }) => {
      const retried = idsToRetry(await post("retries", { ...scope, runs, pace, ...limitsOf(limits) }));
      toast(`Retrying ${plural(retried.length, "run")}.`);
    },
  );
}
