// What a marker can do, and the keys and controls that do it.

import { Marks } from "./marks.js";
import { $, classOf, draw, figure, nameOf, needsReview, openFrame, readNumber } from "./view.js";

const REFRESH_PAUSE = 4000; // to see what other markers have done

const remembered = new URLSearchParams(location.hash.slice(1));
const state = {
  marks: null,
  student: null, // an id
  hidden: remembered.has("hidden"),
  whole: false,
  editing: null, // a rubric item
  trouble: null, // {text, student?, mark?}
  undo: [], // of {student, mark, field}
};

const current = () => state.marks.student(state.student);
const currentMark = () => state.marks.markOf(current());
const waits = (student) => state.marks.waits(student);

function following(wanted) {
  const students = classOf(state);
  const place = students.indexOf(current());
  return [...students.slice(place + 1), ...students.slice(0, place + 1)].find(wanted);
}

function neighbour(step) {
  const students = classOf(state);
  return students[students.indexOf(current()) + step];
}

function changed() {
  if (state.marks && current()) draw(state, [following(waits), neighbour(1)]);
}

function refused(error, student, mark) {
  let text = `Not saved. ${error.message}`;
  if (mark) {
    const mine = [figure(state.marks.scoreOf(mark)) || "no score", mark.note].filter(Boolean);
    text = `Your mark for ${nameOf(state, student)} was not saved. ${error.message}\n` +
      `Yours was: ${mine.join(", ")}`;
  }
  state.trouble = { text, student: student?.id, mark };
}

function set(members) {
  Object.assign(state, members);
  changed();
  const hash = `#question=${state.marks.index}${state.hidden ? "&hidden" : ""}`;
  if (location.hash !== hash) history.replaceState(null, "", hash);
}

function show(student) {
  if (!student) return;
  document.activeElement.blur();
  set({ student: student.id });
}

let opening = null; // the marks that were last asked for

// `choose` picks a student once the marks are there.
async function openQuestion(index, choose) {
  const marks = opening = new Marks(index, { changed, refused });
  await state.marks?.flush();
  await marks.refresh();
  await state.marks?.flush();
  if (marks !== opening || !marks.overview?.students.length) return;
  $("item").reset();
  Object.assign(state, { marks, editing: null, trouble: null, undo: [] });
  state.student = (current() ?? classOf(state)[0]).id;
  show(choose());
}

const firstWaiting = () => classOf(state).find(waits) ?? current();

function stepQuestion(step) {
  const index = opening.index + step;
  if (state.marks.overview.questions[index]) openQuestion(index, current);
}

// At the end of a question, it goes on to the next that has work left.
function next() {
  const student = following(waits);
  if (student) return show(student);
  const { questions } = state.marks.overview;
  const open = [...questions.keys()].filter((i) => i !== state.marks.index && questions[i].waiting);
  const index = open.find((i) => i > state.marks.index) ?? open[0];
  if (index === undefined) show(neighbour(1));
  else openQuestion(index, firstWaiting);
}

// A warning starts with the id of its question, if it is about one.
function nextReview() {
  const student = following(needsReview);
  const named = ({ name }) => student.warnings[0].startsWith(`${name.split("/").pop()} `);
  const index = student ? state.marks.overview.questions.findIndex(named) : -1;
  show(student);
  if (index >= 0 && index !== state.marks.index) openQuestion(index, current);
}

// All that is typed into one field is one step to undo.
function mark(members, field = null, student = current()) {
  const last = state.undo.at(-1);
  if (!field || last?.field !== field || last.student !== student.id) {
    state.undo.push({ student: student.id, mark: state.marks.markOf(student), field });
  }
  state.marks.change(student, members, { typing: Boolean(field) });
}

function undo() {
  const last = state.undo.pop();
  if (!last) return;
  show(state.marks.student(last.student));
  state.marks.change(current(), last.mark);
}

function toggle(item, student = current()) {
  if (!item) return;
  const { items: before, base } = state.marks.markOf(student);
  const others = before.filter((id) => id !== item.id);
  const items = before.includes(item.id) ? others : [...others, item.id];
  mark({ base: base ?? state.marks.question.points, items }, null, student);
}

function giveFullMarks() {
  const free = (id) => !state.marks.deducted({ items: [id] });
  mark({ base: state.marks.question.points, items: currentMark().items.filter(free) });
}

function settle() {
  const { id, warnings, settled } = current();
  if (!warnings.length) return;
  state.marks.post("/review", { student: id, seen: warnings, settled: !settled });
}

// Returns undefined, and says why beside the field, for what is not a number of points.
function readPoints(field, most, text = field.value) {
  const points = readNumber(text);
  const valid = points === null || (points >= 0 && points <= most && Number.isFinite(points));
  field.setCustomValidity(
    valid ? "" : `Enter points from 0${most < Infinity ? ` to ${most}` : ""}`,
  );
  return field.reportValidity() ? points : undefined;
}

function openItem(editing, { text, deduction } = editing) {
  set({ editing });
  $("item-text").value = text;
  $("item-deduction").value = figure(deduction);
  $("item-text").focus();
}

function closeItem() {
  $("item").reset();
  $("item-deduction").setCustomValidity("");
  document.activeElement.blur();
  set({ editing: null });
}

// A new item is wanted for the answer at hand, so it is applied to that.
async function saveItem() {
  const { marks, editing, student } = state;
  const field = $("item-deduction");
  const text = $("item-text").value.trim();
  if (!text) return $("item-text").focus();
  if (!field.value && document.activeElement === $("item-text")) return field.focus();
  const deduction = readPoints(field, marks.question.points, field.value.replace(/^\s*[-−]/, ""));
  if (deduction === undefined) return;
  const item = { text, deduction: deduction ?? 0 };
  closeItem();
  const saved = await marks.post("/rubric", { seen: editing, ...item });
  if (marks !== state.marks) return;
  const { rubric } = marks.overview;
  if (!saved) openItem(rubric.find(({ id }) => id === editing?.id) ?? null, item);
  else if (!editing) toggle(rubric.findLast((each) => each.text === text), marks.student(student));
}

async function removeItem() {
  const { marks, editing } = state;
  const sure = confirm(`Remove "${editing.text}", and give its points back to all who have it?`);
  if (sure && await marks.post("/rubric", { seen: editing })) closeItem();
}

function insist() {
  const { student, mark: mine } = state.trouble;
  set({ trouble: null, student });
  mark(mine);
}

const scrollAnswer = (pixels) => $("answer").contentWindow.scrollBy(0, pixels);

const KEYS = {
  "Enter": next,
  "n": next,
  "ArrowRight": () => show(neighbour(1)),
  "j": () => show(neighbour(1)),
  "ArrowLeft": () => show(neighbour(-1)),
  "k": () => show(neighbour(-1)),
  "ArrowDown": () => scrollAnswer(80),
  "ArrowUp": () => scrollAnswer(-80),
  " ": () => scrollAnswer(0.85 * $("answer").clientHeight),
  "]": () => stepQuestion(1),
  "[": () => stepQuestion(-1),
  "f": giveFullMarks,
  "0": () => mark({ base: 0 }),
  "x": () => mark({ base: null, items: [] }),
  "s": () => {
    $("score").focus();
    $("score").select();
  },
  "c": () => $("note").focus(),
  "a": () => $("item-text").focus(),
  "u": undo,
  "r": nextReview,
  "y": settle,
  "w": () => set({ whole: !state.whole }),
  "h": () => set({ hidden: !state.hidden }),
  "?": () => $("keys").showModal(),
};

function onKeyInField(event, field) {
  const plainEnter = field.id === "score" || field.id === "extra";
  if (event.key === "Escape") {
    if (field.form) closeItem();
    field.blur();
    changed();
  } else if (event.key === "Enter" && (plainEnter || event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    if (field.reportValidity()) next();
  }
}

// AltGr, which some keyboards need for the brackets, looks like Ctrl and Alt together.
function onKey(event) {
  const { key, target } = event;
  if ($("keys").open || event.isComposing) return;
  if (target.matches("input, textarea")) return onKeyInField(event, target);
  if (event.metaKey || (event.ctrlKey !== event.altKey && !"[]".includes(key))) return;
  if (target.matches("button, select, summary") && /^(Enter| |Arrow.*)$/.test(key)) return;
  const item = /^[1-9]$/.test(key) && (() => toggle(state.marks.overview.rubric[key - 1]));
  const action = item || KEYS[key];
  if (!action) return;
  event.preventDefault();
  action();
}

// A button that the mouse pressed gives the keyboard back.
function onClick(event) {
  const button = event.target.closest("button");
  if (!button) return;
  const placeOf = (element) => [...element.parentNode.children].indexOf(element);
  const item = () => state.marks.overview.rubric[placeOf(button.parentNode)];
  if (event.detail) button.blur();
  if (button.dataset.key) KEYS[button.dataset.key]();
  else if (button.matches("nav button")) show(classOf(state)[placeOf(button)]);
  else if (button.matches(".apply")) toggle(item());
  else if (button.matches(".edit")) openItem(item());
}

function listen() {
  for (const page of [document, $("answer").contentDocument, $("solution").contentDocument]) {
    page.addEventListener("keydown", onKey);
  }
  document.addEventListener("click", onClick);
  $("question").onchange = () => openQuestion($("question").selectedIndex, firstWaiting);
  $("score").oninput = () => {
    const score = readPoints($("score"), state.marks.question.points);
    if (score === undefined) return;
    mark({ base: score === null ? null : score + state.marks.deducted(currentMark()) }, "score");
  };
  $("extra").oninput = () => {
    const extra = readPoints($("extra"), Infinity);
    if (extra !== undefined) mark({ extra }, "extra");
  };
  $("note").oninput = () => mark({ note: $("note").value }, "note");
  $("item-deduction").oninput = () => $("item-deduction").setCustomValidity("");
  $("item").onsubmit = (event) => {
    event.preventDefault();
    saveItem();
  };
  $("item-remove").onclick = removeItem;
  $("insist").onclick = insist;
  $("dismiss").onclick = () => set({ trouble: null });
  addEventListener("beforeunload", (event) => state.marks.unsaved && event.preventDefault());
}

async function keepFresh() {
  if (!document.hidden && !state.marks.unsaved) await state.marks.refresh();
  setTimeout(keepFresh, REFRESH_PAUSE);
}

// It opens where the marker was, or else at the first question that is marked by hand.
async function start() {
  const first = new Marks(0, { changed });
  await Promise.all([first.refresh(), openFrame($("answer")), openFrame($("solution"))]);
  if (!first.overview?.students.length) {
    $("saving").textContent = first.failure || "Nothing has been handed in";
    return;
  }
  const { questions } = first.overview;
  const choices = [
    Number(remembered.get("question") ?? -1),
    questions.findIndex((question) => !question.isTest && question.waiting),
    questions.findIndex((question) => !question.isTest),
  ];
  await openQuestion(choices.find((index) => questions[index]) ?? 0, firstWaiting);
  listen();
  setTimeout(keepFresh, REFRESH_PAUSE);
}

start();
