// Who is labelling. The name is asked for once, and this browser keeps it.

import { $, visible } from "./dom.js";

export const annotator = () => localStorage.getItem("annotator");

function show(isAsking) {
  $("name-form").hidden = !isAsking;
  $("who").hidden = isAsking;
  $("who").textContent = visible(annotator() ?? "");
  $("name").value = annotator() ?? "";
}

$("name-form").addEventListener("submit", (event) => {
  event.preventDefault();
  localStorage.setItem("annotator", $("name").value.trim());
  $("name").blur();
  show(false);
});
$("who").addEventListener("click", () => {
  show(true);
  $("name").focus();
});
show(!annotator());
