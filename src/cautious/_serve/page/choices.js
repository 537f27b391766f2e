// The list of classes: the likeliest on the number keys, or those that match the search.

import { $, element, folded, name, percent } from "./dom.js";

const MAX_LISTED = 200;
const N_KEYS = 9; // the digits from 1 on
const spaced = (text) => folded(text).replace(/[_\s-]+/g, " ").trim();

// How well a class matches the search. The steps are wider than any probability.
function closeness(label, text, query) {
  if (label === text) return 6;
  if (spaced(label) === query) return 4;
  return spaced(label).startsWith(query) ? 2 : 0;
}

export class Choices {
  constructor(onChoose) {
    this.onChoose = onChoose;
    this.reset([], [], null);
    $("search").addEventListener("input", () => this.search());
    $("search").addEventListener("focus", () => {
      this.isSearching = true;
      this.search();
    });
  }

  // `tags` are those that are switched on, or null for a model of one label. Fixed classes take no new one.
  reset(likeliest, classes, tags, areFixed = false) {
    this.areFixed = areFixed;
    this.probabilities = new Map(likeliest);
    this.keyed = [...new Set([...this.probabilities.keys(), ...(tags ?? []), ...(areFixed ? classes.slice(0, N_KEYS) : [])])]
      .filter((label) => !areFixed || classes.includes(label));
    this.classes = classes;
    this.tags = tags && new Set(tags);
    this.clear();
  }

  clear() {
    $("search").value = "";
    $("search").blur();
    this.wantsNew = this.isSearching = false;
    this.search();
  }

  begin(wantsNew) {
    this.wantsNew = wantsNew && !this.areFixed;
    $("search").focus();
    this.search();
  }

  search() {
    const text = $("search").value.trim();
    const query = spaced(text);
    $("search").placeholder = this.wantsNew ? "Name the new class" : this.areFixed ? "Search" : "Search, or name a new class";
    const listed = new Set([...this.keyed, ...(this.isSearching ? this.classes : [])]);
    this.options = [...listed].slice(0, MAX_LISTED).map((label) => ({ label }));
    this.active = -1;
    if (text) {
      // A closer match comes first, and among equal matches the likelier class.
      const rank = (label) => closeness(label, text, query) + (this.probabilities.get(label) ?? 0);
      const containing = (start) => this.classes
        .filter((label) => query.split(" ").every((part) => ` ${spaced(label)}`.includes(start + part)))
        .sort((a, b) => rank(b) - rank(a));
      const byStart = containing(" ");
      const matches = byStart.length ? byStart : containing("");
      this.options = matches.slice(0, MAX_LISTED).map((label) => ({ label }));
      if (!matches.includes(text) && !this.areFixed) {
        const isFirst = this.wantsNew && !matches.some((label) => spaced(label) === query);
        this.options[isFirst ? "unshift" : "push"]({ label: text, isNew: true });
      }
      this.active = 0;
    }
    this.draw();
  }

  move(step) {
    const n = this.options.length;
    this.active = n ? (Math.max(this.active, step < 0 ? 0 : -1) + step + n) % n : -1;
    this.draw();
    $(`choice-${this.active}`)?.scrollIntoView({ block: "nearest" });
  }

  choose(i) {
    const label = this.options[i]?.label;
    if (label === undefined) return;
    if (!this.tags) return this.onChoose(label);
    if (!this.tags.delete(label)) this.tags.add(label);
    if (!this.keyed.includes(label)) this.keyed.push(label);
    this.clear();
  }

  draw() {
    const hasKeys = document.activeElement !== $("search");
    // A double click would answer the next question too.
    const onClick = (i) => (event) => (event.detail < 2 || event.pointerType !== "mouse" || this.tags) && this.choose(i);
    const rows = this.options.map(({ label, isNew }, i) => {
      const share = this.classes.length > 1 || this.tags ? this.probabilities.get(label) : undefined;
      const row = element("button",
        { id: `choice-${i}`, className: "choice", role: "option", onclick: onClick(i) },
        hasKeys && i < N_KEYS && element("kbd", {}, i + 1),
        this.tags && element("span", { className: "tick" }),
        element("span", { className: "label" }, isNew && element("span", { className: "quiet" }, "New class "), name(label)),
        share !== undefined && element("span", { className: "share" }, share < 0.005 ? "" : percent(share)),
        i === this.active && element("kbd", {}, "Enter"));
      row.ariaSelected = this.tags ? this.tags.has(label) : i === this.active;
      row.classList.toggle("active", i === this.active);
      row.style.setProperty("--share", percent(share ?? 0));
      return row;
    });
    const hint = element("p", { className: "quiet" }, this.areFixed ? "No class matches." : "There are no classes yet. Type the first one's name.");
    $("choices").replaceChildren(...(rows.length ? rows : [hint]));
    $("choices").ariaMultiSelectable = Boolean(this.tags);
    $("search").setAttribute("aria-activedescendant", this.active < 0 ? "" : `choice-${this.active}`);
    $("save").firstChild.textContent = this.tags?.size ? "Save" : "No tags";
  }
}
