// The board of tickets.

import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { keepFresh } from "../live.js";
import { markdown } from "../markdown.js";
import { badge, button, dialog, field, heading, runPage, section, select } from "../components.js";
import { checkbox, folded, textField } from "../fields.js";
import { repoField, requestScope } from "../start-dialogs.js";
import { listed, shortId, spaced, stateLabel } from "../format.js";

const columns = { Open: ["open"], "In progress": ["inProgress"], Done: ["done"], "Failed or cancelled": ["failed", "cancelled"] };

const state = (ticket) =>
  ticket.status === "done" && !ticket.delivered ? ["not delivered", "hollow"] : stateLabel(ticket.status);

const maxTitle = 200;

/** The tickets as they were last read, by id. */
let known = new Map();
const titleOf = (id) => known.get(id)?.title ?? shortId(id);

/** Makes the fields that a new ticket and an existing one share. Each ticket that it could wait for is a checkbox, named by its id. */
async function ticketFields({ id, title, body, assignee, dependsOn = [] }) {
  const names = new Set([...(await get("agents")).map(({ name }) => name), assignee].filter(Boolean));
  const others = [...known.values()].filter(
    (other) => other.id !== id && (dependsOn.includes(other.id) || other.status !== "cancelled"),
  );
  const waits = folded(
    "Waits for",
    h(
      ".scroll",
      others.map((other) => checkbox(`${other.title} (${state(other)[0]})`, other.id, { checked: dependsOn.includes(other.id) })),
    ),
  );
  waits.open = dependsOn.length > 0;
  return [
    textField("Title", "title", `Up to ${maxTitle} characters`, { required: true, value: title }),
    field("Description", h("textarea", { name: "body", rows: 4 }, body)),
    field("Assignee", select({ name: "assignee" }, [["", "Nobody"], ...[...names].map((name) => [name, name])], assignee)),
    others.length > 0 && waits,
  ];
}

async function create() {
  const fields = [await ticketFields({}), await repoField()];
  dialog("New ticket", fields, "Open the ticket", ({ repo, title, body, assignee, ...ticked }) =>
    post("tickets", { title, body, assignee, dependsOn: Object.keys(ticked), place: requestScope(repo) }),
  );
}

async function edit(ticket) {
  const statuses = ["open", "done", "failed", "cancelled"]
    .filter((status) => status !== ticket.status)
    .map((status) => [status, status]);
  const content = [
    ticket.summary && h(".callout.quiet", markdown(ticket.summary)),
    ticket.runId && h("a", { href: runPage(ticket.runId) }, "Its latest run →"),
    await ticketFields(ticket),
    field("Status", select({ name: "status" }, [["", spaced(ticket.status)], ...statuses])),
    ticket.status === "inProgress" && h("p.sub", "Another assignee or status stops its run."),
  ];
  // Only what the user has changed is sent, so that it does not undo what somebody else has changed meanwhile.
  function save({ title, body, assignee, status, ...ticked }) {
    const before = { body: "", assignee: "", dependsOn: [], ...ticket };
    const changed = Object.entries({ title, body, assignee }).filter(([name, value]) => value !== before[name]);
    if (!title.trim()) throw new Error("A ticket needs a title.");
    const remove = {
      body: Boolean(before.body) && !body.trim(),
      assignee: Boolean(before.assignee) && !assignee,
      dependsOn: before.dependsOn.filter((id) => known.has(id) && !ticked[id]),
    };
    const dependsOn = Object.keys(ticked).filter((id) => !before.dependsOn.includes(id));
    return post(`tickets/${ticket.id}`, { ...Object.fromEntries(changed), status, dependsOn, remove });
  }
  dialog(`Ticket ${shortId(ticket.id)}`, content, "Save", save);
}

const ticketView = (ticket) =>
  button(
    [
      h("strong", ticket.title),
      h("span.sub", listed(shortId(ticket.id), ticket.assignee ?? "unassigned", ticket.dependsOn && `after ${ticket.after}`)),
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
    known = new Map((await get("tickets")).map((ticket) => [ticket.id, ticket]));
    const all = [...known.values()].map((ticket) => ({
      ...ticket,
      after: ticket.dependsOn?.map((id) => `“${titleOf(id)}”`).join(", "),
    }));
    for (const [column, statuses] of board) column.show(all.filter(({ status }) => statuses.includes(status)));
  });
}
