// The editor of a scenario's file. What is typed is a draft, which the browser keeps until it is
// saved or discarded, with the version of the file that it began from.

const KEY = `draft ${location.pathname}`;
const byId = (id) => document.getElementById(id);

export function startEditor() {
  const form = byId("editor");
  if (!form) return;
  byId("text").addEventListener("input", () => keep(form.elements.version.value));
  byId("discard").addEventListener("click", () => {
    endDraft();
    show();
  });
  byId("overwrite").addEventListener("click", () => {
    keep(onDisk().version);
    form.requestSubmit();
  });
  document.addEventListener("redrawn", show);
  show();
}

export function endDraft() {
  localStorage.removeItem(KEY);
}

function keep(version) {
  localStorage[KEY] = JSON.stringify({ version, text: byId("text").value });
  show();
}

function onDisk() {
  const { version, text } = byId("on-disk").dataset;
  return { version, text: JSON.parse(text) };
}

function show() {
  const disk = onDisk();
  let draft = JSON.parse(localStorage[KEY] ?? "null");
  if (draft?.text === disk.text) {
    endDraft();
    draft = null;
  }
  const { version, text } = draft ?? disk;
  if (byId("text").value !== text) byId("text").value = text;
  byId("editor").elements.version.value = version;
  byId("unsaved").hidden = !draft;
  byId("conflict").hidden = version === disk.version;
}
