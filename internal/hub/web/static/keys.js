// A key presses the element whose data-key names it. The list of keys is in frame.html.
import { arrived } from "./navigate.js";

const inTimeline = { ArrowDown: "[", ArrowUp: "]" };
const rowSteps = { j: 1, k: -1 };
// Keys wait their turn, so that three quick presses are three steps. One that is held down waits for none.
let queue = Promise.resolve();
let waiting = 0;

export function handleKeys() {
  addEventListener("keydown", (event) => {
    const { target } = event;
    // Many layouts have the brackets behind AltGr or Option, which may report Alt, with or without Control.
    const isBracket = event.altKey && "[]".includes(event.key);
    if (event.metaKey || ((event.ctrlKey || event.altKey) && !isBracket)) return;
    if (target.matches("input")) return inField(event);

    let key = event.key;
    if (target.closest("#events")) key = inTimeline[key] ?? key;
    else if (target.matches("[data-row]")) key = { ArrowDown: "j", ArrowUp: "k" }[key] ?? key;
    if (!rowSteps[key] && !elementOf(key)) return;
    event.preventDefault();
    if (key === "/") {
      elementOf(key).focus();
      elementOf(key).select();
    } else if (!event.repeat || waiting === 0) {
      waiting++;
      queue = queue.then(arrived).then(() => press(key)).finally(() => waiting--);
    }
  });
}

function inField(event) {
  if (event.key !== "Escape" && (event.key !== "ArrowDown" || event.target.type !== "search")) return;
  event.preventDefault(); // Escape would empty a search.
  if (event.key === "Escape") event.target.blur();
  else moveFocus(1);
}

const elementOf = (key) => document.querySelector(`[data-key="${CSS.escape(key)}"]`);

function press(key) {
  if (rowSteps[key]) moveFocus(rowSteps[key]);
  else elementOf(key)?.click();
}

function moveFocus(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  rows[Math.max(rows.indexOf(document.activeElement) + step, 0)]?.focus();
}
