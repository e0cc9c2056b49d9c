// Follows links and forms within a page without leaving it, so that the focus stays. The browser follows all others.
import { load, page } from "./page.js";

const typingPause = 120;
let typing, arrival;
let shownQuery = location.search;

export function handleNavigation() {
  page.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link || link.pathname !== location.pathname || link.hash || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    if (link.href !== location.href) history.pushState(null, "", link.href);
    arrival = arrive(link.hasAttribute("data-top"));
  });
  // A jump to an anchor is no new page.
  addEventListener("popstate", () => location.search === shownQuery || (arrival = arrive(false)));

  page.addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => ask(target), typingPause);
  });
  page.addEventListener("submit", async (event) => {
    if (event.target.method === "post") return;
    event.preventDefault();
    clearTimeout(typing);
    await ask(event.target.elements[0]);
    page.querySelector("[data-row]")?.focus();
  });
  revealChosenEvent();
}

// arrived waits for the page that was last asked for, whose links the next key needs.
export const arrived = () => arrival;

async function arrive(atTop) {
  clearTimeout(typing);
  shownQuery = location.search;
  const wasInTimeline = document.activeElement.closest(".events");
  const typed = typing;
  if (!(await load())) return;
  if (typing === typed) for (const input of page.querySelectorAll("input")) input.value = input.defaultValue;
  const chosen = revealChosenEvent();
  if (wasInTimeline) chosen?.focus({ preventScroll: true });
  if (atTop) scrollTo(0, 0);
}

// ask puts a field into the address. Typing makes no entries in the browser's history.
function ask(input) {
  if (!input.validity.valid) return;
  const url = new URL(location.href);
  url.searchParams.delete("page");
  if (input.value) url.searchParams.set(input.name, input.value);
  else url.searchParams.delete(input.name);
  history.replaceState(null, "", url);
  shownQuery = location.search;
  return (arrival = load());
}

// revealChosenEvent scrolls the timeline, and never the window.
function revealChosenEvent() {
  const list = document.getElementById("events");
  const chosen = list?.querySelector("[aria-current]");
  if (!chosen) return null;
  const margin = 48;
  const outer = list.getBoundingClientRect();
  const inner = chosen.getBoundingClientRect();
  const bottom = outer.top < innerHeight / 2 ? Math.min(outer.bottom, innerHeight) : outer.bottom;
  list.scrollTop += Math.min(inner.top - outer.top - margin, Math.max(inner.bottom - bottom + margin, 0));
  return chosen;
}
