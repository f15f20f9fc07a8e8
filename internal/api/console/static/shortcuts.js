// Keyboard shortcuts. They only navigate: anything that changes data needs a press of a button.

import { h } from "./dom.js";
import { dialog } from "./components.js";

/** Shows the list of shortcuts. */
export function showKeys(pages) {
  const keys = [
    ...pages.map(({ key, title }) => [`g ${key}`, title]),
    ["j k", "Next and previous item"],
    ["/", "Find"],
    ["m", "Write a message"],
    ["↑ ↓ Enter", "In a review: go from line to line, select with Shift, and comment"],
    ["Esc", "Leave a text box"],
  ];
  dialog(
    "Keys",
    h(
      "dl.facts",
      keys.map(([key, effect]) => [
        h(
          "dt",
          key.split(" ").map((part) => h("kbd", part)),
        ),
        h("dd", effect),
      ]),
    ),
  );
}

/** Moves the focus to the next or previous item. The class "stop" marks the elements at which j and k stop. */
function moveFocus(by) {
  const stops = [...document.querySelectorAll("main .stop")].filter((stop) => stop.checkVisibility());
  // From a line of a diff, the keys go on from the heading of its file.
  const current = document.activeElement.closest(".stop") ?? document.activeElement.closest(".file")?.querySelector(".stop");
  stops[stops.indexOf(current) + by]?.focus();
}

export function listenForKeys(signal, pages) {
  const focus = (selector) => document.querySelector(selector)?.focus();
  const keys = {
    j: () => moveFocus(1),
    k: () => moveFocus(-1),
    "/": () => focus("[type=search]"),
    m: () => focus(".composer textarea"),
    "?": () => showKeys(pages),
  };
  let previous;
  const onkeydown = (event) => {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
    if (event.target.matches("input, textarea, select")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const page = previous === "g" && pages.find(({ key }) => key === event.key);
    const act = page ? () => location.assign(`#/${page.path}`) : keys[event.key];
    previous = page ? "" : event.key;
    if (!act) return;
    event.preventDefault();
    act();
  };
  document.addEventListener("keydown", onkeydown, { signal });
}
