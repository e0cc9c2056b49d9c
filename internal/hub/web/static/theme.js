// Follows the system's theme until the viewer chooses the other. It runs before the first paint, so it is no module.
{
  const root = document.documentElement;
  try {
    root.dataset.theme = localStorage.getItem("theme") ?? "";
  } catch {
    // Storage is forbidden, so a choice lasts only for this page.
  }
  addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const other = system === "dark" ? "light" : "dark";
    root.dataset.theme = root.dataset.theme === other ? "" : other;
    try {
      localStorage.setItem("theme", root.dataset.theme);
    } catch {
      // As above.
    }
  });
}
