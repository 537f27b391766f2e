// The overview: how the model is doing, what is worth a second look, and the export.

import { attempt, call, request, showCounts, typed } from "./api.js";
import { drawChart } from "./chart.js";
import { $, count, element, line, name, names, percent } from "./dom.js";

const REFRESH = 5000; // milliseconds
const NO_TAGS = "-";
const COLUMNS = { label: "Class", n_labels: "Labels", n_checks: "Checks", precision: "Precision", recall: "Recall" };
const quiet = (...parts) => element("span", { className: "quiet" }, ...parts);
let figures = null, order = { key: "n_labels", sign: -1 };

function showCharts() {
  const { history, target, is_of_pool, status } = figures;
  const [, coverage, error, low, high] = history.at(-1);
  const titles = is_of_pool ? ["Texts that the model is sure of", "Wrong guesses in random checks"] : ["Coverage", "Estimated error"];
  [$("coverage-title").textContent, $("error-title").textContent] = titles;
  const among = is_of_pool ? `of the ${count(status.pool.n_open)} unlabelled` : `of recent ${figures.are_tags ? "yes or no calls" : "guesses"} are trusted`;
  const aim = target === null ? "no target is set" : `target ${percent(target, 1)}`;
  const interval = error === null ? "no answer is checked yet" : `likely ${percent(low, 1)} to ${percent(high, 1)}`;
  $("coverage-now").replaceChildren(element("b", {}, percent(coverage)), quiet(among));
  $("error-now").replaceChildren(
    element("b", { className: target !== null && low > target ? "bad" : "" }, percent(error, 1)), quiet(`${interval} · ${aim}`));
  drawChart($("coverage-chart"), history.map(([time, value]) => ({ time, value })), { title: titles[0], top: 1 });
  drawChart($("error-chart"), history.map(([time, , value, low, high]) => ({ time, value, low, high })), { title: titles[1], target });
}

function showClasses() {
  const { key, sign } = order;
  const rows = [...figures.classes].sort((a, b) =>
    (a[key] === null) - (b[key] === null) || sign * (key === "label" ? a.label.localeCompare(b.label) : a[key] - b[key]));
  const heading = (own) => element("th",
    { scope: "col", ariaSort: own === key ? (sign > 0 ? "ascending" : "descending") : null },
    element("button", {
      id: `by-${own}`,
      onclick() {
        order = { key: own, sign: own === key ? -sign : 1 };
        showClasses();
      },
    }, COLUMNS[own]));
  const row = (own) => element("tr", {}, element("th", { scope: "row" }, name(own.label)),
    ...[count(own.n_labels), count(own.n_checks), percent(own.precision), percent(own.recall)].map((cell) => element("td", {}, cell)));
  const focused = document.activeElement.id;
  $("classes").replaceChildren(element("table", {},
    element("thead", {}, element("tr", {}, ...Object.keys(COLUMNS).map(heading))), element("tbody", {}, ...rows.map(row))));
  if (focused.startsWith("by-")) $(focused).focus();
}

async function refresh() {
  const before = JSON.stringify(figures?.classes);
  figures = await call("GET", "review/overview");
  showCounts(figures.status);
  showCharts();
  $("export-pool").hidden = !figures.status.pool;
  if (before === JSON.stringify(figures.classes)) return;
  showClasses();
  $("class-names").replaceChildren(...figures.classes.map(({ label }) => element("option", { value: label })));
}

async function give(ids, label) {
  // They were chosen by their looks, so they are no fair check of the model.
  await call("POST", "labels", ids.map((id) => ({ id, label: typed(label, figures.are_integers), volunteered: true })));
  await refresh();
}

// Put what was done in an item's place, with a way back.
function done(item, words, takeBack) {
  const undo = element("button", { onclick: () => attempt(async () => { await takeBack(); note.replaceWith(item); }) }, "Undo");
  const note = element("div", { className: "item row" }, quiet(...words), undo);
  item.replaceWith(note);
  undo.focus();
}

// A form that takes a class, or tags between bars.
function labelling(value, action, onLabel) {
  const field = element("input", { value, required: true, placeholder: "Class", ariaLabel: "Class", autocapitalize: "none" });
  field.setAttribute("list", "class-names");
  const onsubmit = (event) => {
    event.preventDefault();
    const text = field.value.trim();
    attempt(() => onLabel(figures.are_tags ? text.split("|").filter((tag) => tag !== NO_TAGS) : text));
  };
  return element("form", { className: "row", onsubmit }, field, element("button", {}, action));
}

function group({ size, words, texts }) {
  const boxes = texts.map(() => element("input", { type: "checkbox", checked: true }));
  const item = element("details", { className: "item" },
    element("summary", {}, name(words.join(", ")), " ", quiet(`${count(size)} texts`)),
    ...texts.map(({ x }, i) => element("label", { className: "member" }, boxes[i], element("bdi", {}, line(x)))),
    labelling("", "Label the ticked", async (label) => {
      const ids = texts.filter((_, i) => boxes[i].checked).map(({ id }) => id);
      await give(ids, label);
      done(item, [`${count(ids.length)} labelled `, name(names(label))], async () => {
        await Promise.all(ids.map((id) => call("DELETE", `labels/${id}`)));
        await refresh();
      });
    }));
  return item;
}

function suspect({ id, x, label, guess }) {
  const item = element("div", { className: "item" }, element("p", { dir: "auto" }, line(x)),
    quiet("Labelled ", name(names(label))),
    labelling(figures.are_tags ? guess.join("|") || NO_TAGS : guess ?? "", "Change", async (other) => {
      await give([id], other);
      done(item, ["Changed to ", name(names(other))], () => give([id], label));
    }));
  return item;
}

async function fill(id, item, otherwise) {
  $(id).replaceChildren(quiet("Looking…"));
  const found = await call("GET", `review/${id}`);
  $(id).replaceChildren(...(found.length ? found.map(item) : [element("p", {}, otherwise)]));
}

for (const button of document.querySelectorAll("[data-export]")) {
  const download = button.dataset.export, [rows, format] = download.split(".");
  button.addEventListener("click", () => attempt(async () => {
    const href = URL.createObjectURL(await (await request("GET", `export?rows=${rows}&format=${format}`)).blob());
    element("a", { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }));
}
addEventListener("resize", () => figures && !$("overview").hidden && showCharts());
setInterval(() => !$("overview").hidden && !document.hidden && attempt(refresh), REFRESH);

export const show = () => attempt(async () => {
  await refresh();
  await Promise.all([fill("groups", group, "No such group."), fill("suspects", suspect, "None so far.")]);
});
