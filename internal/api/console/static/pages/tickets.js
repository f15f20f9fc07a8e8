// The board of tickets.

import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { keepFresh } from "../live.js";
import { markdown } from "../markdown.js";
import { badge, button, dialog, field, heading, runPage, section, select } from "../components.js";
import { repoField, requestScope } from "../start-dialogs.js";
import { listed, plural, shortId, spaced, stateLabel } from "../format.js";

const columns = { Open: ["open"], "In progress": ["inProgress"], Done: ["done"], "Failed or cancelled": ["failed", "cancelled"] };

const state = (ticket) => (ticket.status === "done" && !ticket.delivered ? ["not delivered", "hollow"] : stateLabel(ticket.status));

const assignees = async (unchanged) =>
  field("Assignee", select({ name: "assignee" }, [["", unchanged], ...(await get("agents")).map(({ name }) => [name, name])]));

async function create() {
  const fields = [
    field("Title", h("input", { name: "title", required: true })),
    field("Description", h("textarea", { name: "body", rows: 4 })),
    await repoField(),
    await assignees("Nobody yet"),
  ];
  dialog("New ticket", fields, "Open the ticket", ({ repo, ...ticket }) => post("tickets", { ...ticket, place: requestScope(repo) }));
}

async function edit(ticket) {
  const statuses = ["open", "done", "failed", "cancelled"]
    .filter((status) => status !== ticket.status)
    .map((status) => [status, status]);
  const content = [
    ticket.body && markdown(ticket.body),
    ticket.summary && h(".callout.quiet", markdown(ticket.summary)),
    ticket.dependsOn && h("p.sub", `After ${ticket.dependsOn.map(shortId).join(", ")}`),
    ticket.runId && h("a", { href: runPage(ticket.runId) }, "Its latest run →"),
    await assignees(ticket.assignee ?? "Nobody yet"),
    field("Status", select({ name: "status" }, [["", spaced(ticket.status)], ...statuses])),
  ];
  dialog(ticket.title, content, "Save", (change) => post(`tickets/${ticket.id}`, change));
}

const ticketView = (ticket) =>
  button(
    [
      h("strong", ticket.title),
      h(
        "span.sub",
        listed(
          shortId(ticket.id),
          ticket.assignee ?? "unassigned",
          ticket.dependsOn && `after ${plural(ticket.dependsOn.length, "ticket")}`,
        ),
      ),
      badge(state(ticket)),
    ],
    () => edit(ticket),
    "card.ticket.stop",
  );

export function tickets({ root, signal }) {
  const board = Object.entries(columns).map(([title, statuses]) => [section(title, "None.", ticketView, "cards"), statuses]);
  fill(
    root,
    heading("Tickets", button("New ticket", create, "primary")),
    h(
      ".board",
      board.map(([column]) => column),
    ),
  );
  return keepFresh(signal, async () => {
    const all = await get("tickets");
    for (const [column, statuses] of board) column.show(all.filter(({ status }) => statuses.includes(status)));
  });
}
