// Which view is shown, and the token.

import { $ } from "./dom.js";
import * as overview from "./overview.js";
import * as review from "./review.js";

const views = { review, overview };

function reveal(shown) {
  for (const view of document.querySelectorAll("main")) view.hidden = view.id !== shown;
  for (const view in views) $(`to-${view}`).ariaCurrent = view === shown ? "page" : null;
}

function route() {
  const shown = location.hash === "#overview" ? "overview" : "review";
  reveal(shown);
  views[shown].show();
}

addEventListener("locked", () => {
  if (!$("locked").hidden) return;
  $("token-wrong").hidden = !sessionStorage.getItem("token");
  sessionStorage.removeItem("token");
  reveal("locked");
  $("token").focus();
});

$("token-form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  $("token").value = "";
  $("token").blur();
  route();
});

addEventListener("hashchange", () => {
  document.activeElement.blur();
  route();
});
route();
