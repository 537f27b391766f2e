// The overview: how the model is doing, what is worth a second look, and the export.

import { annotator } from "./annotator.js";
import { attempt, requestJson, request, showCounts, typedLabel } from "./api.js";
import { drawChart } from "./chart.js";
import { $, count, element, line, name, names, percent, quiet } from "./dom.js";
import { showAnnotators } from "./upkeep.js";

const REFRESH = 5000; // milliseconds
const NO_TAGS = "-";
const COLUMNS = { label: "Class", n_labels: "Labels", n_samples: "Samples", precision: "Precision", recall: "Recall" };
let figures = null;
let order = { key: "n_labels", sign: -1 };

function showCharts() {
  const { history, target, is_of_pool, status } = figures;
  const [, coverage, error, low, high] = history.at(-1);
  const titles = is_of_pool ? ["Texts that the model is sure of", "Error on random samples"] : ["Coverage", "Estimated error"];
  [$("coverage-title").textContent, $("error-title").textContent] = titles;
  const decisions = figures.is_multilabel ? "per-tag decisions" : "decisions";
  const among = is_of_pool ? `of the ${count(status.pool.n_open)} unlabelled` : `of recent ${decisions} did not abstain`;
  const aim = target === null ? "no target is set for it" : `target ${percent(target, 1)}`;
  const interval = `likely ${percent(low, 1)} to ${percent(high, 1)}`;
  const basis = error === null ? "too few randomly drawn answers have labels" : interval;
  const { teacher } = status;
  const taught = teacher ? ` · ${percent(teacher.model_share)} of calls saved, and at most ${percent(teacher.disagreement, 1)} of labels differ from the teacher's` : "";
  $("coverage-now").replaceChildren(element("b", {}, percent(coverage)), quiet(among + taught));
  $("error-now").replaceChildren(
    element("b", { className: target !== null && low > target ? "bad" : "" }, error === null ? "Not known yet" : percent(error, 1)),
    quiet(`${basis} · ${aim}`));
  drawChart($("coverage-chart"), history.map(([time, value]) => ({ time, value })), { title: titles[0], top: 1 });
  drawChart($("error-chart"), history.map(([time, , value, low, high]) => ({ time, value, low, high })), { title: titles[1], target });
}

function showClasses() {
  const { key, sign } = order;
  const compare = (a, b) => sign * (key === "label" ? a.label.localeCompare(b.label) : a[key] - b[key]);
  const known = figures.classes.filter((entry) => entry[key] !== null);
  const unknown = figures.classes.filter((entry) => entry[key] === null);
  const rows = [...known.sort(compare), ...unknown];
  const direction = sign > 0 ? "ascending" : "descending";
  const heading = (column) => element("th",
    { scope: "col", ariaSort: column === key ? direction : null },
    element("button", {
      id: `by-${column}`,
      onclick() {
        order = { key: column, sign: column === key ? -sign : 1 };
        showClasses();
      },
    }, COLUMNS[column]));
  const row = (entry) => element("tr", {}, element("th", { scope: "row" }, name(entry.label)),
    ...[count(entry.n_labels), count(entry.n_samples), percent(entry.precision), percent(entry.recall)].map((cell) => element("td", {}, cell)));
  const focused = document.activeElement.id;
  $("classes").replaceChildren(element("table", {},
    element("thead", {}, element("tr", {}, ...Object.keys(COLUMNS).map(heading))), element("tbody", {}, ...rows.map(row))));
  if (focused.startsWith("by-")) $(focused).focus();
}

async function refresh() {
  const before = figures;
  const hasChanged = (key) => JSON.stringify(before?.[key]) !== JSON.stringify(figures[key]);
  figures = await requestJson("GET", "review/overview");
  showCounts(figures.status);
  showCharts();
  for (const card of document.querySelectorAll(".for-texts")) card.hidden = figures.takes !== "texts";
  $("export-pool").hidden = !figures.status.pool;
  $("unstored").textContent = figures.n_unstored
    ? `The export lacks the ${count(figures.n_unstored)} labels that the model was first trained on.` : "";
  const isAsking = $("annotators").querySelector(".danger:enabled");
  if ((hasChanged("annotators") || !$("annotators").firstChild) && !isAsking) showAnnotators(figures.annotators);
  if (!hasChanged("classes")) return;
  showClasses();
  $("class-names").replaceChildren(...figures.classes.map(({ label }) => element("option", { value: label })));
}

async function postLabels(ids, label) {
  const given = { label: typedLabel(label, figures.are_integers), annotator: annotator(), volunteered: true };
  await requestJson("POST", "labels", ids.map((id) => ({ id, ...given })));
  await refresh();
}

// Put what was done in an item's place, with a way back.
function replaceWithUndo(item, words, takeBack) {
  const undo = element("button", { onclick: () => attempt(async () => { await takeBack(); note.replaceWith(item); }) }, "Undo");
  const note = element("div", { className: "item row" }, quiet(...words), undo);
  item.replaceWith(note);
  undo.focus();
}

// A form that takes a class, or tags between bars.
function labelForm(value, action, onLabel) {
  const field = element("input", { value, required: true, placeholder: "Class", ariaLabel: "Class", autocapitalize: "none" });
  field.setAttribute("list", "class-names");
  const onsubmit = (event) => {
    event.preventDefault();
    const text = field.value.trim();
    attempt(() => onLabel(figures.is_multilabel ? text.split("|").filter((tag) => tag !== NO_TAGS) : text));
  };
  return element("form", { className: "row", onsubmit }, field, element("button", {}, action));
}

function group({ size, words, texts }) {
  const boxes = texts.map(() => element("input", { type: "checkbox", checked: true }));
  const item = element("details", { className: "item" },
    element("summary", {}, name(words.join(", ")), " ", quiet(`${count(size)} texts`)),
    ...texts.map(({ x }, i) => element("label", { className: "member" }, boxes[i], element("bdi", {}, line(x)))),
    labelForm("", "Label the ticked", async (label) => {
      const ids = texts.filter((_, i) => boxes[i].checked).map(({ id }) => id);
      await postLabels(ids, label);
      replaceWithUndo(item, [`${count(ids.length)} labelled `, name(names(label))], async () => {
        await Promise.all(ids.map((id) => requestJson("DELETE", `labels/${encodeURIComponent(id)}`)));
        await refresh();
      });
    }));
  return item;
}

function suspect({ id, x, label, prediction }) {
  const suggestion = figures.is_multilabel ? prediction.join("|") || NO_TAGS : prediction ?? "";
  const item = element("div", { className: "item" }, element("p", { dir: "auto" }, line(x)),
    quiet("Labelled ", name(names(label))),
    labelForm(suggestion, "Change", async (other) => {
      await postLabels([id], other);
      replaceWithUndo(item, ["Changed to ", name(names(other))], () => postLabels([id], label));
    }));
  return item;
}

async function fill(id, item, otherwise) {
  $(id).replaceChildren(quiet("Looking…"));
  const results = await requestJson("GET", `review/${id}`);
  $(id).replaceChildren(...(results.length ? results.map(item) : [element("p", {}, otherwise)]));
}

for (const button of document.querySelectorAll("[data-export]")) {
  const download = button.dataset.export;
  const [rows, format] = download.split(".");
  button.addEventListener("click", () => attempt(async () => {
    const href = URL.createObjectURL(await (await request("GET", `export?rows=${rows}&format=${format}`)).blob());
    element("a", { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }));
}
addEventListener("labels-changed", () => attempt(refresh));
addEventListener("resize", () => figures && !$("overview").hidden && showCharts());
setInterval(() => !$("overview").hidden && !document.hidden && attempt(refresh), REFRESH);

export const show = () => attempt(async () => {
  await refresh();
  if (figures.takes !== "texts") return;
  await Promise.all([fill("groups", group, "No such group."), fill("suspects", suspect, "None so far.")]);
});
