// The list of classes: the likeliest on the number keys, or those that match the search.

import { $, element, folded, name, percent } from "./dom.js";

const MOST_LISTED = 200;
const spaced = (text) => folded(text).replace(/[_\s-]+/g, " ").trim();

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

  // `tags` are those that are switched on, or null for a model of one label.
  reset(likeliest, classes, tags) {
    this.shares = new Map(likeliest);
    this.keyed = [...new Set([...this.shares.keys(), ...(tags ?? [])])];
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
    this.wantsNew = wantsNew;
    $("search").focus();
    this.search();
  }

  search() {
    const text = $("search").value.trim(), query = spaced(text);
    $("search").placeholder = this.wantsNew ? "Name the new class" : "Search, or name a new class";
    const listed = new Set([...this.keyed, ...(this.isSearching ? this.classes : [])]);
    this.options = [...listed].slice(0, MOST_LISTED).map((label) => ({ label }));
    this.active = -1;
    if (text) {
      const rank = (label) => {
        const own = spaced(label);
        return 8 * (label === text) + 4 * (own === query) + 2 * own.startsWith(query) + (this.shares.get(label) ?? 0);
      };
      const holding = (start) => this.classes
        .filter((label) => query.split(" ").every((part) => ` ${spaced(label)}`.includes(start + part)))
        .sort((a, b) => rank(b) - rank(a));
      const byStart = holding(" "), matches = byStart.length ? byStart : holding("");
      this.options = matches.slice(0, MOST_LISTED).map((label) => ({ label }));
      if (!matches.includes(text)) {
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
      const share = this.classes.length > 1 || this.tags ? this.shares.get(label) : undefined;
      const row = element("button",
        { id: `choice-${i}`, className: "choice", role: "option", onclick: onClick(i) },
        hasKeys && i < 9 && element("kbd", {}, i + 1),
        this.tags && element("span", { className: "tick" }),
        element("span", { className: "label" }, isNew && element("span", { className: "quiet" }, "New class "), name(label)),
        share !== undefined && element("span", { className: "share" }, share < 0.005 ? "" : percent(share)),
        i === this.active && element("kbd", {}, "Enter"));
      row.ariaSelected = this.tags ? this.tags.has(label) : i === this.active;
      row.classList.toggle("active", i === this.active);
      row.style.setProperty("--share", percent(share ?? 0));
      return row;
    });
    const hint = element("p", { className: "quiet" }, "There are no classes yet. Type the first one's name.");
    $("choices").replaceChildren(...(rows.length ? rows : [hint]));
    $("choices").ariaMultiSelectable = Boolean(this.tags);
    $("search").setAttribute("aria-activedescendant", this.active < 0 ? "" : `choice-${this.active}`);
    $("save").firstChild.textContent = this.tags?.size ? "Save" : "No tags";
  }
}
