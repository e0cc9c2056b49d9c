// Keeps the page current. The hub's stream sends a stamp, and a page with another one is fetched again.
import { isLoading, load, outcomes, page } from "./page.js";

// The hub repeats its stamp every 10 s.
const longestSilence = 25_000;
const retryPause = 1500;
const shortestRest = 500;

let stream, silence, retry;
let isStale = false;
let isResting = false;

export function stayLive() {
  outcomes.addEventListener("shown", () => {
    document.getElementById("lost").hidden = true;
    connect();
    catchUp();
  });
  outcomes.addEventListener("failed", () => {
    document.getElementById("lost").hidden = false;
    lose();
  });
  // A tab that nobody sees costs the hub nothing.
  document.addEventListener("visibilitychange", () => (document.hidden ? disconnect() : load()));
  // The viewer may have logged in from another window.
  addEventListener("focus", () => page.dataset.live || load());
  connect();
}

function connect() {
  if (!page.dataset.live) disconnect();
  if (stream || !page.dataset.live || document.hidden) return;
  clearTimeout(retry);
  stream = new EventSource(page.dataset.live);
  stream.onerror = lose;
  stream.onmessage = ({ data }) => {
    expectWord();
    showLink("good", "Live");
    isStale = data !== page.dataset.stamp;
    catchUp();
  };
  expectWord();
}

function expectWord() {
  clearTimeout(silence);
  silence = setTimeout(lose, longestSilence);
}

function disconnect() {
  stream?.close();
  stream = null;
  clearTimeout(silence);
  clearTimeout(retry);
}

// lose tries the page next, which tells a hub that is away from a session that has ended.
function lose() {
  disconnect();
  showLink("bad", "Reconnecting");
  retry = setTimeout(load, retryPause);
}

// catchUp rests for as long as a load took, so that a costly page on a busy hub is not fetched without end.
async function catchUp() {
  if (!isStale || isResting || isLoading()) return;
  isStale = false;
  isResting = true;
  const start = performance.now();
  await load();
  setTimeout(() => {
    isResting = false;
    catchUp();
  }, Math.max(shortestRest, performance.now() - start));
}

function showLink(tone, text) {
  const link = document.getElementById("link");
  if (!link || link.textContent === text) return;
  link.className = `state ${tone}`;
  link.textContent = text;
}
