import { keepAges } from "./ages.js";
import { handleKeys } from "./keys.js";
import { stayLive } from "./live.js";
import { logIn } from "./login.js";
import { handleNavigation } from "./navigate.js";

if (document.getElementById("logging-in")) {
  addEventListener("hashchange", logIn);
  logIn();
} else {
  keepAges();
  handleNavigation();
  handleKeys();
  stayLive();
}
