// Shows times as ages, by the hub's clock.

const units = [["d", 86400], ["h", 3600], ["m", 60]];
let skew = 0;

export function keepAges() {
  adoptAges(document.getElementById("page"));
  setInterval(() => showAges(document), 10_000);
}

// adoptAges takes a page that has just come from the hub.
export function adoptAges(page) {
  skew = page.dataset.now - Date.now();
  showAges(page);
}

function showAges(root) {
  for (const time of root.querySelectorAll("time[data-age]")) {
    const seconds = (Date.now() + skew - Date.parse(time.dateTime)) / 1000;
    const unit = units.find(([, length]) => seconds >= length);
    const age = unit ? `${Math.floor(seconds / unit[1])}${unit[0]} ago` : "just now";
    if (time.textContent !== age) time.textContent = age;
  }
}
