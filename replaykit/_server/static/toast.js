// The one line at the bottom of the window that says what has just happened.

const BRIEF_MILLISECONDS = 8000;
let timer = null;

// A confirmation goes away by itself. Bad news, or more than a line, stays until it is clicked.
export function say(text, isBad = false) {
  const toast = document.getElementById("toast");
  toast.textContent = text;
  toast.hidden = !text;
  toast.classList.toggle("rk-fail", isBad);
  clearTimeout(timer);
  if (text && !isBad && !text.includes("\n")) timer = setTimeout(() => say(""), BRIEF_MILLISECONDS);
}

export function sayOnNextPage(text) {
  sessionStorage.news = text;
}

export function sayWhatWasLeft() {
  say(sessionStorage.news ?? "");
  sessionStorage.removeItem("news");
}
