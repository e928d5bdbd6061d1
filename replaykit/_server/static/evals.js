// The page's one entry: it connects what the user does to the modules that do it.
// The server draws all markup. No script here builds any, so users' text stays text.

import { act } from "./calls.js";
import { startChat } from "./chat.js";
import { startEditor } from "./editor.js";
import { exportScenarios } from "./export.js";
import { follow, redraw } from "./live.js";
import { applyFilter, recallChoices, rememberChoices } from "./memory.js";
import { say, sayWhatWasLeft } from "./toast.js";

document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.matches("[data-call]")) act(event.target, event.submitter);
});

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.matches("button[data-call]")) act(target);
  if (target.matches("[data-close], [data-open]")) target.closest("dialog")?.close();
  if (target.matches("[data-open]")) document.getElementById(target.dataset.open).showModal();
  if (target.matches("#toast")) say("");
  if (target.matches("[data-export]")) {
    event.preventDefault();
    exportScenarios(target);
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-go]")) location.assign(target.value);
  if (target.form?.matches("[data-filter]")) applyFilter(target.form);
  if (target.form?.matches("[data-remember]")) rememberChoices(target.form);
});

// Once a run has started, its options make room for it.
document.addEventListener("sent", ({ target }) => target.querySelector("#options")?.removeAttribute("open"));

// A browser cannot point at a wrong value in a field that is folded away.
document.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);

document.addEventListener("keydown", (event) => {
  const isPlainEnter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (isPlainEnter && event.target.matches("[data-enter-sends]")) {
    event.preventDefault();
    event.target.form.querySelector("button").click();
  }
});

// After Back, a browser shows the page as it was left, with the agent that was picked to leave it.
addEventListener("pageshow", ({ persisted }) => {
  for (const option of document.querySelectorAll("[data-go] option")) {
    option.selected = option.defaultSelected;
  }
  if (persisted) redraw();
});

const token = new URLSearchParams(location.search).get("token");
if (token && document.querySelector("[data-opening]")) {
  localStorage.token = token;
  location.replace("/");
}
document.querySelectorAll("[data-remember]").forEach(recallChoices);
startEditor();
startChat();
sayWhatWasLeft();
follow();
