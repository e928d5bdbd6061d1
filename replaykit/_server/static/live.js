// Keeps the page current, by fetching it again and swapping the regions that have data-live.
//
// Only what has changed is replaced, so that a button stays put under the pointer. A region whose
// data-live has a value keeps its frame for as long as that value stays the same, and so does one
// with an open dialog. While an element has data-events, each event there causes a redraw.
// A region that grows can name, in data-then-show, an element to keep in view.

import { say } from "./toast.js";

const EVENTS = [
  ...["notice", "suggested", "planned", "waiting", "confirmed", "trial", "cut_off", "report"],
  ...["round", "improvement", "renewal", "opened", "message", "call", "turn", "refused", "end"],
];
const PAUSE_MILLISECONDS = 250;

let drawing = Promise.resolve();
let queued = null;
let followed = null;

// However fast results arrive, one redraw is under way and at most one is waiting.
// A dialog that is given as *stale* does not keep its region from being replaced.
export function redraw(stale) {
  stale?.setAttribute("data-stale", "");
  if (!queued) {
    queued = drawing.then(() => {
      queued = null;
      return draw().catch((error) => say(error.message, true));
    });
    drawing = queued.then(() => new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS)));
  }
  return queued;
}

export function follow() {
  const address = document.querySelector("[data-events]")?.dataset.events;
  if (!address || address === followed) return;
  followed = address;
  const stream = new EventSource(address);
  for (const name of EVENTS) stream.addEventListener(name, () => redraw());
  stream.addEventListener("end", () => stream.close());
  stream.addEventListener("error", () => say("The server is not answering.", true));
  // A browser has few connections to one server, and a page that was left must not hold one.
  addEventListener("pagehide", () => {
    stream.close();
    followed = null;
  });
}

async function draw() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error((await response.json()).detail);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const focused = document.activeElement.id;
  for (const fold of document.querySelectorAll("details[id]")) {
    fresh.getElementById(fold.id)?.toggleAttribute("open", fold.open);
  }
  for (const region of document.querySelectorAll("[data-live]")) {
    const twin = fresh.getElementById(region.id);
    if (!twin || !region.isConnected || !isOutdated(region, twin)) continue;
    region.replaceWith(twin);
    document.getElementById(twin.dataset.thenShow)?.scrollIntoView({ block: "nearest" });
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  document.dispatchEvent(new Event("redrawn"));
  follow();
}

function isOutdated(region, twin) {
  const isSameFrame = region.dataset.live && region.dataset.live === twin.dataset.live;
  return !isSameFrame && !region.querySelector("dialog[open]:not([data-stale])") && !region.isEqualNode(twin);
}
