// What outlives a reload: filters in the address, and a form's choices in the browser's storage.

import { redraw } from "./live.js";

export function applyFilter(form) {
  const query = new URLSearchParams(location.search);
  query.delete("page");
  for (const [name, value] of new FormData(form)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  redraw();
}

export function rememberChoices(form) {
  localStorage[keyOf(form)] = JSON.stringify(Object.fromEntries(new FormData(form)));
  showChoices(form);
}

export function recallChoices(form) {
  const choices = JSON.parse(localStorage[keyOf(form)] ?? "null");
  for (const field of choices ? form.querySelectorAll("[name]") : []) {
    if (field.type === "checkbox") field.checked = field.name in choices;
    else field.value = choices[field.name] ?? "";
  }
  showChoices(form);
}

// The fields are folded away, so what is chosen in them has to be said outside.
function showChoices(form) {
  const chosen = [...new FormData(form)].filter(([, value]) => value);
  const words = chosen.map(([name, value]) => `${name.replace("_", " ")}: ${value}`);
  form.querySelector("[data-choices]").textContent = words.join(" · ");
}

function keyOf(form) {
  return `choices ${form.dataset.call}`;
}
