// The frame around every page: the navigation, the workspace selector, and the banner that shows while the server is away.

import { bus, signOut } from "./api.js";
import { draw, h, svg } from "./dom.js";
import { showKeys } from "./shortcuts.js";
import { avatar, button } from "./components.js";

const brand = () => h("a.brand", { href: "#/" }, h("img", { src: "/console/icon.svg", alt: "" }), h("span", "Dispatch"));

const icon = (path) => svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: path }));

/** How many entries the navigation has room for on a phone. The others are behind its button "More". */
const phoneEntries = 4;

async function leave() {
  if (await signOut()) return;
  const warning = "This browser has forgotten your session and your drafts. The server did not answer, so it was not told.";
  document.querySelector(".notice").append(h("p.sub", warning));
}

/**
 * Draws the frame, and returns the element for pages together with methods that update the frame.
 * @param {object} viewer the response of /v1/viewer
 * @param {object[]} pages the entries of the navigation
 * @param {(id: string) => void} onworkspace called when the user selects a workspace
 */
export function layout(viewer, pages, onworkspace) {
  const needed = h("span.needed", { title: "Needs you" });
  const links = pages.map(({ path, title, icon: shape }) =>
    h("a", { href: `#/${path}` }, icon(shape), h("span", title), !path && needed),
  );
  const showMore = (isOpen) => more.setAttribute("aria-expanded", isOpen);
  const more = h(
    "button",
    { "aria-expanded": "false", onclick: () => showMore(more.getAttribute("aria-expanded") === "false") },
    icon("M4 7h16M4 12h16M4 17h16"),
    h("span", "More"),
  );
  const nav = h("nav", { "aria-label": "Pages" }, links.slice(0, phoneEntries), more, h(".others", links.slice(phoneEntries)));
  addEventListener("click", ({ target }) => more.contains(target) || showMore(false));
  addEventListener("keydown", ({ key }) => key === "Escape" && showMore(false));
  const workspaces = h("select", { "aria-label": "Workspace", onchange: () => onworkspace(workspaces.value) });
  const offline = h(
    ".offline",
    { role: "status", hidden: true },
    "The server is away. Runs go on, and so will this page once it is back…",
  );
  bus.addEventListener("offline", () => (offline.hidden = false));
  bus.addEventListener("online", () => (offline.hidden = true));

  const main = h("main", { tabindex: 0 });
  const user = h(
    ".user",
    avatar(viewer.name),
    h("span.title", viewer.name),
    button("Keys", () => showKeys(pages), "ghost"),
    button("Sign out", leave, "ghost"),
  );
  document.body.replaceChildren(
    h("header.side", brand(), workspaces, nav, user),
    h(".stage", offline, main),
    h(".toasts", { role: "status" }),
  );

  let title = "";
  function retitle(text) {
    title = text;
    document.title = `${needed.textContent && `(${needed.textContent}) `}${title} · Dispatch`;
  }
  return {
    main,
    retitle,
    showWorkspaces(current) {
      draw(workspaces, viewer.workspaces, (all) => all.map(({ id, name }) => h("option", { value: id }, name)));
      Object.assign(workspaces, { value: current, hidden: viewer.workspaces.length < 2 });
    },
    showPage(page) {
      links.forEach((link, i) => link.setAttribute("aria-current", pages[i] === page ? "page" : "false"));
      more.classList.toggle("current", pages.indexOf(page) >= phoneEntries);
      retitle(page.title);
    },
    showNeeded(number) {
      needed.textContent = number > 99 ? "99+" : number || "";
      retitle(title);
    },
  };
}

/** Replaces the whole console with a message. */
export function showFullPageMessage(title, ...text) {
  document.title = "Dispatch";
  document.body.replaceChildren(h("main.notice", brand(), h("h1", title), h("p", text)));
}
