// Building the page. Users' text only ever becomes text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

// Control characters, lone surrogates, and the marks that reverse the direction of what follows.
const UNSEEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\p{Cs}\u202a-\u202e\u2066-\u2069]/gu;

export const visible = (text) =>
  String(text).replace(UNSEEN, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);

export const name = (label) => element("bdi", { className: "name" }, visible(label));
export const quiet = (...parts) => element("span", { className: "quiet" }, ...parts);
export const names = (label) => (Array.isArray(label) ? label.join(", ") || "no tags" : label);
export const count = (n) => n.toLocaleString("en");
export const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

export function percent(share, digits = 0) {
  return share === null ? "–" : `${(100 * share).toFixed(digits)}%`;
}

// A text, or a record on one line.
export function line(x) {
  const values = typeof x === "string" ? [x] : Object.values(x).filter((value) => value !== null);
  return visible(values.join(" · "));
}
