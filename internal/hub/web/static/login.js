// Trades the token of a link for a session.
export async function logIn() {
  const token = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  const response = token && (await fetch("/ui/login", { method: "POST", body: new URLSearchParams({ token }) }).catch(() => null));
  if (!token || response?.ok) {
    location.replace("/ui/");
    return;
  }
  document.getElementById("logging-in").hidden = true;
  document.getElementById("refused").hidden = false;
}
