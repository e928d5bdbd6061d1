// A message leaves the chat's form at once, but the agent's process may refuse it a moment later.
// The text and the files then come back, so that nothing has to be typed or chosen again.

import { redraw } from "./live.js";

let last = null;

export function startChat() {
  document.addEventListener("redrawn", giveBackIfRefused);
  document.addEventListener("sent", async ({ target }) => {
    if (target.id !== "composer") return;
    const text = messageField().value;
    const chosen = new DataTransfer();
    for (const file of filesField()?.files ?? []) chosen.items.add(file);
    last = null;
    await redraw(); // Until then, the page may still show the refusal of an earlier message.
    last = { text, files: chosen.files };
    giveBackIfRefused();
  });
}

function giveBackIfRefused() {
  if (!last || !document.getElementById("refusal")) return;
  messageField().value = last.text + messageField().value;
  if (last.files.length) filesField().files = last.files;
  last = null;
}

const messageField = () => document.querySelector("#composer [name=message]");
const filesField = () => document.querySelector("#composer [type=file]");
