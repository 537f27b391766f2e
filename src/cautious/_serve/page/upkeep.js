// The parts of the overview that take things back: a person's labels, and a customer's texts.

import { attempt, requestJson } from "./api.js";
import { $, count, element, line, name, names, quiet } from "./dom.js";

const MAX_FOUND = 200;
const MAX_SHOWN_LENGTH = 300; // characters of a text
const changed = () => dispatchEvent(new Event("labels-changed"));

// A button for what cannot be undone. The first press only asks, in the button's own place.
function confirming(action, question, task) {
  const button = element("button", {}, action);
  const cancel = element("button", { onclick: () => asking.replaceWith(button) }, "Cancel");
  const confirm = element("button", {
    className: "danger",
    async onclick() {
      confirm.disabled = cancel.disabled = true;
      await attempt(task);
      confirm.disabled = cancel.disabled = false;
      asking.replaceWith(button);
    },
  });
  const asking = element("span", { className: "row" }, confirm, cancel);
  button.onclick = () => {
    confirm.textContent = question();
    button.replaceWith(asking);
    cancel.focus();
  };
  return button;
}

async function undoLabelsOf(annotator) {
  const query = new URLSearchParams({ annotator });
  // The day begins at the reviewer's own midnight.
  if ($("since").value) query.set("since", new Date(`${$("since").value}T00:00`).toISOString());
  const withdrawn = await requestJson("DELETE", `labels?${query}`);
  $("undone").replaceChildren(`Took back ${count(withdrawn.length)} of the labels by `, name(annotator), ".");
  changed();
}

export function showAnnotators(counts) {
  const question = () => ($("since").value ? `Take back those since ${$("since").value}` : "Take back all of them");
  const rows = counts.map(([annotator, n]) => element("div", { className: "item row" },
    element("span", {}, annotator === null ? "No name" : name(annotator), " ", quiet(`${count(n)} labels`)),
    annotator !== null && confirming("Undo…", question, () => undoLabelsOf(annotator))));
  $("annotators").replaceChildren(...(rows.length ? rows : [element("p", {}, "Nobody has labelled anything yet.")]));
}

async function erase(records) {
  const results = await Promise.all(records.map(({ id }) => requestJson("DELETE", `records/${encodeURIComponent(id)}`)));
  await search();
  const warning = results.find((result) => result.warning)?.warning;
  $("erased").textContent = `Erased ${count(results.length)} from every file.${warning ? ` Note: ${warning}.` : ""}`;
  changed();
}

async function search() {
  const query = new URLSearchParams({ contains: $("contains").value, limit: MAX_FOUND });
  const records = await requestJson("GET", `records?${query}`);
  const item = (record) => element("div", { className: "item" },
    element("p", { dir: "auto" }, line(record.record ?? record.text).slice(0, MAX_SHOWN_LENGTH)),
    element("div", { className: "row" },
      quiet(name(record.id), ...(record.label === null ? [] : [", labelled ", name(names(record.label))])),
      confirming("Erase…", () => "Erase for good", () => erase([record]))));
  const total = records.length < MAX_FOUND ? `${count(records.length)} found` : `The first ${MAX_FOUND}`;
  $("erased").textContent = "";
  $("found").replaceChildren(
    element("div", { className: "item row" }, element("span", {}, total),
      records.length > 1 && confirming("Erase all…", () => `Erase all ${count(records.length)} for good`, () => erase(records))),
    ...records.map(item));
}

$("find-form").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(search);
});
