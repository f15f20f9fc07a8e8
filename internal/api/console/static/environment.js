// What a run's sandbox has from its repos: services, a preview, and what waits for the owner's consent.

import { get, post, request } from "./api.js";
import { fill, h } from "./dom.js";
import { button, dialog, field, prose, toast } from "./components.js";
import { folded, words } from "./fields.js";
import { closed } from "./format.js";

/**
 * @typedef {{name: string, run: string, port?: number}} Service
 * @typedef {{id: string, spaceId: string, status: string, services?: Service[], notices?: string[]}} Run
 */

/** Makes the button that opens a port of a run's sandbox in a new tab. @param {Run} run */
export function previewButton(run) {
  const usual = run.services?.findLast(({ port }) => port)?.port;
  function ask() {
    const link = h("p");
    const fields = [
      field("Port", h("input", { name: "port", type: "number", min: 1, max: 65535, required: true, value: usual })),
      closed(run) &&
        field("Start it with", h("input", { name: "command", placeholder: usual ? "The repo's services" : "npm run dev" })),
      link,
    ];
    dialog("Preview the app", fields, "Open the preview", async ({ port, command }) => {
      const { url, problem } = await post(`runs/${run.id}/previews`, { port: Number(port), command, link: true });
      if (problem) toast(`Not yet: ${problem}.`);
      // A browser opens no tab if the services took long to start, so a link is left for that case.
      const tab = open("", "_blank");
      if (!tab) {
        fill(link, h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, "Open the app ↗"));
        throw new Error("The preview is ready, but the browser did not open a tab for it. Follow the link.");
      }
      tab.opener = null;
      tab.location = url;
    });
  }
  return button("Preview", ask);
}

/** Shows the end of each service's output. @param {Run} run @param {() => void} reload */
export async function servicesView(run, reload) {
  if (!run.services)
    return h("p.empty", prose("This run has no services. They come from `services` in the repo's `.dispatch.yaml`."));
  const view = async ({ name, run: command, port }) => [
    h("h2", name, port && h("span.total", `port ${port}`)),
    h("p", h("code", command)),
    h("pre.output", (await (await request(`runs/${run.id}/services/${name}/log`)).text()) || "It has printed nothing."),
  ];
  return [h(".actions.note", button("Refresh", reload)), await Promise.all(run.services.map(view))];
}

/** Lists what a run goes without. @param {Run} run */
export function notices(run) {
  if (!run.notices) return null;
  const needsConsent = run.notices.some((notice) => notice.includes("`dispatch trust`"));
  return h(
    "details.callout.warn",
    { open: needsConsent },
    h("summary", h("strong", "Part of the repo's set-up is not honoured")),
    run.notices.map((notice) => h("p.plain", prose(notice))),
    needsConsent &&
      h(
        ".actions",
        button("Review what it asks for", () => reviewTrust(run)),
      ),
  );
}

/** Shows what a run's repos ask for, and accepts exactly that. @param {Run} run */
async function reviewTrust(run) {
  const { repos = [] } = await get(`spaces/${run.spaceId}`);
  const reviews = await Promise.all(repos.map(({ location }) => post("trust/review", { repo: location })));
  const waiting = reviews
    .map(({ location, wanted }) => ({ location, wanted: wanted.filter(({ accepted }) => !accepted) }))
    .filter(({ wanted }) => wanted.length);
  if (!waiting.length) return toast("All that the repo asks for now is accepted. The next run gets it.");
  const content = waiting.map(({ location, wanted }) => [
    h("p", h("code", location), " asks to:"),
    h(
      "ul",
      wanted.map(({ text }) => h("li", text)),
    ),
  ]);
  dialog("Trust this repo?", content, "Accept", async () => {
    for (const { location, wanted } of waiting) await post("trust", { location, accepted: wanted.map(({ grant }) => grant) });
    toast("Accepted. The next run gets it.");
  });
}

/** Makes the form fields "env", "secrets" and "forward". */
export const environmentFields = () =>
  folded(
    "Variables, secrets and ports",
    field("Variables", h("textarea", { name: "env", rows: 2, placeholder: "NAME=VALUE, one to a line" })),
    h(
      ".pair",
      field("Stored secrets", h("input", { name: "secrets", placeholder: "Their names" })),
      field("Ports of the server's machine", h("input", { name: "forward", placeholder: "5432", pattern: "[0-9, ]*" })),
    ),
  );

/**
 * Turns the values of environmentFields into those of a request.
 * @param {{env: string, secrets: string, forward: string}} fields
 * @returns {{env: Object<string, string>, secrets: string[], forward: number[]}}
 */
export function environmentOf({ env, secrets, forward }) {
  const pair = (line) => {
    const [, name, value] = line.match(/^\s*([^=\s]+)\s*=(.*)$/) ?? [];
    if (!name) throw new Error("Write each of the variables as NAME=VALUE.");
    return [name, value];
  };
  const lines = env.split(/\r?\n/).filter((line) => line.trim());
  return { env: Object.fromEntries(lines.map(pair)), secrets: words(secrets), forward: words(forward).map(Number) };
}
