// A question: its text or record, why it is asked, and what influenced the prediction.

import { $, element, folded, name, names, percent, visible } from "./dom.js";

const REASONS = {
  untrained: "The model had learned too little to predict",
  no_evidence: "The model knew none of these words",
  unfamiliar: "Unlike what the model has learned",
};
const UNSURE_BELOW = 0.9; // the probability of the likeliest class
const LONG_VALUE = 24; // characters, from which a field of unknown kind gets a line to itself
const FAINT = 0.25; // of the strongest word's evidence: less is not shown
const WORDS = /([\p{L}\p{N}\p{M}]+(?:['’][\p{L}]+)?)/u;

function whyAsked({ asked, sought, reason, choices, why }) {
  if (!why) return [choices.length ? "The model needs a second class" : "The model has no labels yet"];
  const isSure = choices[0][1] >= UNSURE_BELOW;
  if (asked === "drawn" && isSure) return ["The model is sure of this one. It was drawn at random, to check how often such answers are wrong"];
  if (asked === "drawn") return ["Drawn at random, to measure the model's error"];
  if (asked === "sought") return ["Looking for more of ", name(sought)];
  if (reason === "unfamiliar" || (reason in REASONS && !why.words.length)) return [REASONS[reason]];
  return [isSure ? "The model is sure of this one, but nothing less certain is waiting. Labelling every text measures its error" : "The model is unsure"];
}

// A record's words are like "subject: refund", and its other values like "plan = pro".
function marked(text, evidence, prefix = "") {
  return visible(text).split(WORDS).map((part, i) => {
    const isWord = i % 2 === 1; // split() puts what WORDS captures at the odd positions
    if (!isWord) return part;
    const evidenceFor = (word) => evidence.get(folded(prefix + word));
    const odds = evidenceFor(part) ?? evidenceFor(part.split(/['’]/)[0]);
    return odds ? element("mark", { className: odds > 0 ? "for" : "against" }, part) : part;
  });
}

function body({ x, columns }, evidence) {
  if (typeof x === "string") return element("p", { dir: "auto" }, ...marked(x, evidence));
  const fields = Object.entries(x).filter(([, value]) => value !== null && value !== "");
  return element("dl", {}, ...fields.map(([key, value]) => {
    const isLong = Object.hasOwn(columns, key) ? columns[key] === "text" : String(value).length > LONG_VALUE;
    return element("div", { className: isLong ? "long" : "" },
      element("dt", {}, visible(key)),
      element("dd", { dir: "auto" }, ...marked(value, evidence, `${key}: `)));
  }));
}

function wordList(words, className, ...title) {
  const bare = words.map(([word]) => word.replace(/^[^=]*: (?=\S+$)/, "")); // the text shows its place
  const chips = [...new Set(bare)].map((word) => element("mark", { className, dir: "auto" }, visible(word)));
  return chips.length > 0 && element("p", {}, element("span", { className: "quiet" }, ...title), ...chips);
}

function showRow(question, evidence) {
  $("text").replaceChildren(body(question, evidence));
  if (question.is_truncated) $("text").append(element("p", { className: "quiet" }, "The rest is not shown."));
  $("text").scrollTop = 0;
  $("text").dataset.id = question.id;
}

function whyReviewed({ asked, reason, prediction }) {
  if (reason !== null) return [reason === "unfamiliar" ? REASONS.unfamiliar : "The model left it to a person"];
  return ["The model answered ", name(prediction), asked === "drawn" ? ". It was drawn at random, to check how often such answers are wrong" : ""];
}

// An event, with the risk and the reasons that it had when it was decided.
export function showCase(question) {
  const { id, risk, evidence } = question;
  $("why-asked").replaceChildren(
    element("span", { className: "figure" }, element("b", { id: "risk" }, `${percent(risk, risk < 0.1 ? 1 : 0)} risk`), name(id)),
    ...whyReviewed(question));
  showRow(question, new Map());
  const list = (sign, className, title) => {
    const items = evidence.reasons.filter(([, weight]) => sign * weight > 0).map(([text]) => element("li", { dir: "auto" }, visible(text)));
    return items.length ? [element("div", {}, element("span", { className: "quiet" }, title, name(evidence.for)), element("ul", { className }, ...items))] : [];
  };
  $("evidence").replaceChildren(...list(1, "raises", "For "), ...list(-1, "lowers", "Against "));
}

export function showCard(question) {
  const { why } = question;
  const strongest = Math.max(0, ...(why?.words ?? []).map(([, odds]) => Math.abs(odds)));
  const words = (why?.words ?? []).filter(([, odds]) => Math.abs(odds) >= FAINT * strongest);
  $("why-asked").replaceChildren(...whyAsked(question));
  showRow(question, new Map(words.map(([word, odds]) => [folded(word), odds])));
  if (!why) return $("evidence").replaceChildren();
  const against = why.runner_up === null ? ["Against it"] : ["For ", name(why.runner_up)];
  $("evidence").replaceChildren(...[
    wordList(words.filter(([, odds]) => odds > 0), "for", "For ", name(why.label)),
    wordList(words.filter(([, odds]) => odds < 0), "against", ...against),
    ...why.examples.slice(0, 2).map(([text, label]) => element("p", { className: "quiet" },
      element("span", {}, "Like ", element("bdi", {}, `“${visible(text)}”`), ", labelled ", name(names(label))))),
  ].filter(Boolean));
}
