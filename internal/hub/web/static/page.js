// Fetches the page at the browser's address again, and shows it in place.
import { adoptAges } from "./ages.js";
import { morph } from "./morph.js";

const patience = 30_000;
// Only the hub's own pages pass through here.
const policy = globalThis.trustedTypes?.createPolicy("page", { createHTML: (html) => html });

export const page = document.getElementById("page");

// outcomes has the event "shown" after each load, and "failed" if the hub did not answer.
export const outcomes = new EventTarget();

let request;

export const isLoading = () => page.hasAttribute("aria-busy");

// load gives up an earlier load that is still on its way. It reports whether it has shown the page.
export async function load() {
  request?.abort();
  const { signal } = (request = new AbortController());
  page.setAttribute("aria-busy", "true");
  const fetched = await fetchPage(AbortSignal.any([signal, AbortSignal.timeout(patience)])).catch(() => null);
  if (signal.aborted) return false;
  page.removeAttribute("aria-busy");

  const wanted = fetched?.getElementById("page");
  if (wanted && wanted.dataset.build !== page.dataset.build) {
    location.reload(); // The hub was upgraded.
    return false;
  }
  if (wanted) {
    document.title = fetched.title;
    adoptAges(wanted);
    morph(page, wanted);
  }
  outcomes.dispatchEvent(new Event(wanted ? "shown" : "failed"));
  return Boolean(wanted);
}

async function fetchPage(signal) {
  const html = await (await fetch(location.href, { signal })).text();
  return new DOMParser().parseFromString(policy?.createHTML(html) ?? html, "text/html");
}
