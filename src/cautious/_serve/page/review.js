// The review: one question at a time, by keys or by touch.

import { annotator } from "./annotator.js";
import { attempt, requestJson, request, showCounts, typedLabel } from "./api.js";
import { showCard, showCase } from "./card.js";
import { Choices } from "./choices.js";
import { $, count, line, name, names, percent } from "./dom.js";

// Milliseconds between looks for a question, and between signs of life while one is held.
const WHEN_IDLE = 2000;
const WHEN_HOLDING = 30000;
const seat = `review/seat/${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
const history = []; // what can be undone: each question's id, and whether it was labelled
const choices = new Choices((label) => answer(label));
let state = { question: null };
let isBusy = false;
let stepping = Promise.resolve(); // the end of the chain of steps
let refreshedAt = 0;

function say(...parts) {
  $("last").replaceChildren(...parts);
}

// One step at a time. A key pressed during one is dropped, since its question is not yet shown.
function step(task) {
  if (isBusy) return;
  $("review").ariaBusy = isBusy = true;
  stepping = stepping.then(() => attempt(task)).then(() => {
    $("undo").disabled = !history.length;
    $("review").ariaBusy = isBusy = false;
  });
}

async function loadQuestion(parameters = {}) {
  refreshedAt = Date.now();
  const before = state.question?.id;
  state = await requestJson("POST", `${seat}?${new URLSearchParams(parameters)}`);
  const { question, status } = state;
  showCounts(status);
  $("review").dataset.takes = state.takes;
  $("question").hidden = $("answer").hidden = $("skip").disabled = $("new").disabled = !question;
  $("new").hidden = state.are_classes_fixed;
  $("save").hidden = !question || !state.is_multilabel;
  $("empty").hidden = Boolean(question);
  if (!question) return showEmpty();
  if (question.id === before) return;
  (state.takes === "events" ? showCase : showCard)(question);
  choices.reset(question.choices, state.classes, question.tags, state.are_classes_fixed);
  if (!state.classes.length) choices.begin(true);
  scrollTo(0, 0);
}

const renewLease = () => loadQuestion(state.question ? { want: state.question.id } : {});

function showEmpty() {
  const { status: { pool, queue, max_error }, n_skipped } = state;
  let title = "Nothing is waiting";
  let text = `${state.takes === "events" ? "Events" : "Texts"} sent to /decide appear here when the model asks about them.`;
  if (queue > n_skipped && !pool) text = "Other reviewers have the remaining questions.";
  if (pool) {
    title = pool.n_open ? "No text is left that is worth asking about" : "Every text is labelled";
    text = pool.n_open ? `Of its predictions for the other ${count(pool.n_open)}, at most about ${percent(max_error ?? 0.05)} should be wrong. ` : "";
    text += "The overview has the export.";
    if (n_skipped) {
      title = "Only skipped texts are left";
      text = "The overview has the export.";
    }
  }
  $("empty-title").textContent = title;
  $("empty-text").textContent = text;
  $("unskip").hidden = !n_skipped;
  $("unskip").textContent = `Show the ${count(n_skipped)} that you skipped`;
}

function answer(label) {
  const { question } = state;
  step(async () => {
    try {
      await requestJson("POST", "labels", { id: question.id, label: typedLabel(label, state.are_integers), annotator: annotator() });
      history.push({ id: question.id, isLabelled: true });
      say("Saved as ", name(names(label)), `: ${line(question.x).slice(0, 200)}`);
    } catch (error) {
      if (error.status !== 404) throw error;
      say("That question had expired, so it was not saved.");
    }
    await loadQuestion();
  });
}

function skip() {
  const { question } = state;
  return question && step(async () => {
    await loadQuestion({ skip: question.id });
    history.push({ id: question.id, isLabelled: false });
    say("Skipped.");
  });
}

async function undo() {
  await stepping; // it is often pressed the moment after a slip
  return history.length && step(async () => {
    const { id, isLabelled } = history.at(-1);
    if (isLabelled) {
      await requestJson("DELETE", `labels/${encodeURIComponent(id)}`).catch((error) => error.status === 404 || Promise.reject(error));
    }
    history.pop();
    state.question = null;
    await loadQuestion({ want: id });
    say("Undone.");
  });
}

const save = () => answer([...choices.tags]);

function onKey(event) {
  if ($("review").hidden || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.closest("#name-form")) return;
  const isTyping = event.target === $("search");
  const isOnControl = event.target.matches("a, button");
  // By its place too, since some keyboards have the digits only with Shift.
  const digit = /^[1-9]$/.test(event.key) ? event.key : !event.shiftKey && event.code.match(/^Digit([1-9])$/)?.[1];
  const actions = {
    ArrowDown: event.target !== $("text") && (() => choices.move(1)),
    ArrowUp: event.target !== $("text") && (() => choices.move(-1)),
    Escape: () => choices.clear(),
    Enter: !isOnControl && (() => (choices.active >= 0 ? choices.choose(choices.active) : choices.tags && !isTyping && save())),
    ...(!isTyping && { "/": () => choices.begin(false), n: () => choices.begin(true), s: skip, u: undo }),
  };
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const action = actions[key] || (digit && !isTyping && (() => choices.choose(digit - 1)));
  // Any other letter starts a search, so that the rest of a name is not taken for keys.
  if (!action && !isTyping && state.question && /^\p{L}$/u.test(key)) choices.begin(false);
  if (!action || (!state.question && action !== undo)) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("Arrow")) action();
}

for (const [id, action] of Object.entries({
  save, skip, undo,
  new: () => choices.begin(true),
  unskip: () => step(() => loadQuestion({ unskip: true })),
})) {
  $(id).addEventListener("click", (event) => {
    if (event.detail) $(id).blur(); // or Enter would press it again
    action();
  });
}
addEventListener("keydown", onKey);
addEventListener("pagehide", () => request("DELETE", seat, undefined, { keepalive: true }).catch(() => {}));
setInterval(() => {
  const isDue = Date.now() - refreshedAt >= (state.question && $("problem").hidden ? WHEN_HOLDING : WHEN_IDLE);
  const isWatched = !$("review").hidden && !document.hidden;
  if (isDue && !isBusy && isWatched) stepping = stepping.then(() => attempt(renewLease));
}, 500);

export const show = () => step(renewLease);
