// Sends a form or a button to a route. Its data attributes say how:
//
//   data-call    the method and the address
//   data-first   a call to make before that one
//   data-body    JSON to send beside the form's fields
//   data-says    what to say once it has worked; {name} stands for that field of the answer
//   data-then    where to go next, likewise. Without it, the page is redrawn.
//   data-resets  empty the form afterwards, as is done in every dialog
//
// Once the server has taken it, the form or the button gets a "sent" event, with the body.

import { bodyOf, clear } from "./forms.js";
import { redraw } from "./live.js";
import { say, sayOnNextPage } from "./toast.js";

const CONFLICT = 409;
const MOST_NAMED = 5;

export async function request(method, address, body = null) {
  const headers = { Authorization: `Bearer ${localStorage.token}`, "Content-Type": "application/json" };
  const response = await fetch(address, { method, headers, body }).catch(() => {
    throw new Error("The server is not answering. Start it again, and open the link that it prints.");
  });
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(answer.detail), { status: response.status, answer });
  return answer;
}

export async function act(source, submitter) {
  if (source.ariaBusy) return;
  source.ariaBusy = "true";
  try {
    if (source.dataset.first) await request(...source.dataset.first.split(" "));
    const [method, address] = source.dataset.call.split(" ");
    const body = method === "DELETE" ? null : await bodyOf(source, submitter);
    const answer = await request(method, address, body);
    source.dispatchEvent(new CustomEvent("sent", { bubbles: true, detail: body }));
    await succeed(source, answer);
  } catch (error) {
    complain(error.status === CONFLICT ? await refreshed(source) : source, error.message);
    if (error.answer?.can_force) source.querySelector("[data-anyway]")?.removeAttribute("hidden");
  } finally {
    source.ariaBusy = null;
  }
}

async function succeed(source, answer) {
  const news = newsOf(source.dataset.says ?? "", answer);
  if (source.dataset.then) {
    sayOnNextPage(news);
    return location.assign(filled(source.dataset.then, (key) => encodeURIComponent(answer[key])));
  }
  complain(source, "");
  say("");
  source.closest("dialog")?.close();
  if (source.matches("dialog form, [data-resets]")) {
    clear(source);
    source.ariaBusy = null; // What is typed into it from now on is new, and must not be dropped.
  }
  await redraw();
  say(news);
  if (answer.kind) document.getElementById("activity")?.scrollIntoView({ block: "nearest" });
}

// Redraws the page after someone else's change, and returns where to say so. An open dialog is
// drawn anew too, or it would go on offering what is no longer there.
async function refreshed(source) {
  const dialog = source.closest("dialog");
  await redraw(dialog);
  if (!dialog || dialog.isConnected) return source;
  const twin = document.getElementById(dialog.id);
  twin?.showModal();
  return twin;
}

function complain(source, text) {
  const place = source?.querySelector(".problem");
  if (!place) return say(text, true);
  place.textContent = text;
  place.hidden = !text;
  if (text) place.scrollIntoView({ block: "nearest" });
}

function newsOf(template, answer) {
  const lines = [filled(template, (key) => inWords(answer[key]))];
  if (answer.skipped?.length) lines.push(`Skipped ${inWords(answer.skipped)}: already there.`);
  return [...lines, ...(answer.notes ?? [])].filter(Boolean).join("\n");
}

function filled(template, valueOf) {
  return template.replace(/\{(\w+)\}/g, (_, key) => valueOf(key));
}

function inWords(value) {
  if (!Array.isArray(value)) return value;
  const rest = value.length - MOST_NAMED;
  return (value.slice(0, MOST_NAMED).join(", ") || "nothing") + (rest > 0 ? ` and ${rest} more` : "");
}
