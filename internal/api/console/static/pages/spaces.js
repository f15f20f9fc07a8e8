// The list of spaces, each with the outcome of its current or latest run.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { keepFresh } from "../live.js";
import { ago, badge, heading, section, spacePage } from "../components.js";
import { newSpace } from "../start-dialogs.js";
import { describeSpace, listed, outcomeLabel, plural } from "../format.js";

const row = ({ space, run }) =>
  h(
    "a.row.stop",
    { href: spacePage(space.id) },
    h(".state", run && badge(outcomeLabel(run))),
    h(".what", h(".title", space.name), h(".sub", listed(describeSpace(space), run && `${run.agentName}: ${run.task}`))),
    h(".figures", h("span", plural(space.messages, "message")), h("span.sub", ago(space.updatedAt))),
  );

export function spaces({ root, signal }) {
  let loaded = [];
  const rows = section("", "No space here. A space is one conversation, with its own worktrees.", row);
  const show = () => rows.show(loaded.filter(({ space }) => space.name.toLowerCase().includes(search.value.toLowerCase())));
  const search = h("input", { type: "search", placeholder: "Find", "aria-label": "Find a space", oninput: show });
  fill(root, heading("Spaces", newSpace()), h(".filters", search), rows);
  return keepFresh(signal, async () => {
    const [all, runs] = await Promise.all([get("spaces"), get("runs", { limit: 200 })]);
    const bySpace = Map.groupBy(
      runs.filter((run) => !run.spawnedBy),
      (run) => run.spaceId,
    );
    const runningOrLatest = (own = []) => own.find((run) => run.status === "running") ?? own[0];
    loaded = all.map((space) => ({ space, run: runningOrLatest(bySpace.get(space.id)) }));
    show();
  });
}
