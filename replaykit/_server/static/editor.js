// The form of a scenario's page. What someone has changed is a draft, which the browser keeps until
// it is saved or discarded. Only the draft is sent, with what each of its fields held before, so
// that the server can keep other people's edits, and refuse to overwrite one.

const KEY = `edits ${location.pathname}`;
const byId = (id) => document.getElementById(id);
const fields = () => document.querySelectorAll('[form="editor"][name]');

let draft = JSON.parse(localStorage[KEY] ?? "null") ?? { values: {}, seen: {} };

export function startEditor() {
  const form = byId("editor");
  if (!form) return;
  document.addEventListener("input", ({ target }) => {
    if (!target.matches('[form="editor"]')) return;
    draft.seen[target.name] ??= savedTexts()[target.name] ?? "";
    draft.values[target.name] = textOf(target);
    show();
  });
  byId("discard").addEventListener("click", () => {
    draft = { values: {}, seen: {} };
    show();
  });
  byId("overwrite").addEventListener("click", () => {
    for (const name of conflicts()) draft.seen[name] = savedTexts()[name] ?? "";
    show();
    form.requestSubmit();
  });
  form.addEventListener("sent", ({ detail }) => dropUnchanged(JSON.parse(detail).values));
  document.addEventListener("sent", ({ target }) => target.closest("#remove") && localStorage.removeItem(KEY));
  document.addEventListener("redrawn", show);
  show();
}

function savedTexts() {
  return JSON.parse(byId("saved").dataset.texts);
}

function textOf(field) {
  if (field.type === "checkbox") return field.checked ? "on" : "";
  return field.value;
}

// The names of the changed fields that someone else has changed too.
function conflicts() {
  const saved = savedTexts();
  return Object.keys(draft.values).filter((name) => draft.seen[name] !== (saved[name] ?? ""));
}

// Takes the fields that hold these texts out of the draft.
function dropUnchanged(texts) {
  for (const [name, text] of Object.entries(draft.values)) {
    if (text !== (texts[name] ?? "")) continue;
    delete draft.values[name];
    delete draft.seen[name];
  }
  if (Object.keys(draft.values).length) localStorage[KEY] = JSON.stringify(draft);
  else localStorage.removeItem(KEY);
}

function show() {
  const saved = savedTexts();
  dropUnchanged(saved);
  for (const field of fields()) {
    const text = draft.values[field.name] ?? saved[field.name] ?? "";
    if (field.type === "checkbox") field.checked = Boolean(text);
    else if (field.value !== text) field.value = text;
  }
  const form = byId("editor");
  form.dataset.body = JSON.stringify(draft);
  form.hidden = !Object.keys(draft.values).length;
  if (form.hidden) {
    for (const note of form.querySelectorAll(".problem, [data-anyway]")) note.hidden = true;
    form.elements.force.checked = false;
  }
  for (const button of document.querySelectorAll("[data-needs-saved]")) button.disabled = !form.hidden;
  byId("conflict").hidden = !conflicts().length;
  byId("theirs").textContent = conflicts().map((name) => `${name}: ${saved[name] || "(blank)"}`).join("\n");
}
