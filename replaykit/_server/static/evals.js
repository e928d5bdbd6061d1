// Sends forms and buttons to the routes, and redraws from the server. It builds no markup itself.

const EVENTS = "notice suggested planned waiting confirmed trial report round improvement end";
const REDRAW_PAUSE = 250;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function say(text, place = document.getElementById("toast")) {
  place.textContent = text;
  place.hidden = !text;
}

function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.valueAsNumber;
  if (field.dataset.type === "words") return field.value.split(/[\s,]+/).filter(Boolean);
  if (field.dataset.type === "json") return JSON.parse(field.value);
  return field.value;
}

async function bodyOf(source, submitter) {
  const file = source.querySelector("[type=file]");
  if (file) return file.files[0].text();
  const fields = all("[name]", source).filter((field) => field.value.trim());
  return JSON.stringify({
    ...Object.fromEntries(fields.map((field) => [field.name, valueOf(field)])),
    ...JSON.parse(source.dataset.body ?? "{}"),
    ...JSON.parse(submitter?.dataset.body ?? "{}"),
  });
}

async function call(source, submitter) {
  const [method, address] = source.dataset.call.split(" ");
  const response = await fetch(address, {
    method,
    headers: { Authorization: `Bearer ${localStorage.token}`, "Content-Type": "application/json" },
    body: method === "DELETE" ? null : await bodyOf(source, submitter),
  });
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function newsOf({ skipped, added, restored, notes = [] }) {
  const lines = [...notes];
  if (skipped?.length) lines.unshift(`Skipped ${skipped.join(", ")}: those names are taken.`);
  if (skipped) lines.unshift(`Imported ${added.join(", ") || "nothing"}.`);
  if (restored) lines.unshift(`Restored ${restored.join(", ")}.`);
  return lines.join("\n");
}

async function act(source, submitter) {
  if (source.ariaBusy) return;
  const problem = source.querySelector(".problem") ?? undefined;
  source.ariaBusy = "true";
  try {
    const answer = await call(source, submitter);
    if (source.dataset.then) {
      sessionStorage.news = newsOf(answer);
      return location.assign(source.dataset.then);
    }
    say("", problem);
    say(newsOf(answer));
    if (source.closest("dialog")) {
      source.closest("dialog").close();
      source.reset();
    }
    await redraw();
    if (answer.kind) document.getElementById("activity").scrollIntoView({ block: "nearest" });
  } catch (error) {
    say(error.message, problem);
  } finally {
    source.ariaBusy = null;
  }
}

// Only what has changed is replaced, so that a button stays put under the pointer. A region whose
// data-live has a value keeps its frame for as long as that value stays the same.
async function draw() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error((await response.json()).detail);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const focused = document.activeElement.id;
  for (const region of all("[data-live]")) {
    const twin = fresh.getElementById(region.id);
    const isSameFrame = region.dataset.live && region.dataset.live === twin?.dataset.live;
    if (twin && region.isConnected && !isSameFrame && !region.isEqualNode(twin)) {
      region.replaceWith(twin);
    }
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  follow();
}

let drawing = Promise.resolve();
let queued = null;

// However fast results arrive, one redraw is under way and at most one is waiting.
function redraw() {
  if (!queued) {
    queued = drawing.then(() => {
      queued = null;
      return draw().catch((error) => say(error.message));
    });
    drawing = queued.then(() => new Promise((resolve) => setTimeout(resolve, REDRAW_PAUSE)));
  }
  return queued;
}

let followed = null;

function follow() {
  const address = document.querySelector("[data-events]")?.dataset.events;
  if (!address || address === followed) return;
  const stream = new EventSource((followed = address));
  for (const name of EVENTS.split(" ")) stream.addEventListener(name, redraw);
  stream.addEventListener("end", () => stream.close());
  stream.addEventListener("error", () => say("The server is not answering."));
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  act(event.target, event.submitter);
});
document.addEventListener("click", ({ target }) => {
  if (target.matches("button[data-call]")) act(target);
  if (target.matches("[data-open]")) document.getElementById(target.dataset.open).showModal();
  if (target.matches("[data-close]")) target.closest("dialog").close();
  if (target.matches("#toast")) say("");
});
document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-go]")) location.assign(target.value);
});

const token = new URLSearchParams(location.search).get("token");
if (token && document.querySelector("[data-welcome]")) {
  localStorage.token = token;
  location.replace("/");
}
for (const editor of all("[data-text]")) editor.value = JSON.parse(editor.dataset.text);
say(sessionStorage.news ?? "");
sessionStorage.removeItem("news");
follow();
