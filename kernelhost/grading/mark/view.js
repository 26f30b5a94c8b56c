// Draws the page from its state. Names and comments only ever become text. Notebooks, which the
// server has already made inert, go into frames where no script can run.

import { ask } from "./marks.js";

const KEPT_EXCERPTS = 40;

export const $ = (id) => document.getElementById(id);
export const figure = (points) => (points === null ? "" : String(Number(points.toFixed(4))));
export const needsReview = (student) => student.status === "needs review";

// The same on every visit, and unrelated to the alphabet.
function scramble(text) {
  let hash = 0x811c9dc5;
  for (const letter of text + text) hash = Math.imul(hash ^ letter.codePointAt(0), 0x01000193);
  return hash >>> 0;
}

export function classOf({ marks, hidden }) {
  const { students, assignment } = marks.overview;
  const key = (student) => scramble(student.id + assignment);
  return hidden ? [...students].sort((a, b) => key(a) - key(b)) : students;
}

export function nameOf(state, student, place = classOf(state).indexOf(student)) {
  return state.hidden ? `Student ${place + 1}` : student.name || student.id;
}

// Keeps the elements that are there, so that a refresh disturbs no click and no scrolling.
function drawList(list, entries, make, fill) {
  while (list.children.length > entries.length) list.lastElementChild.remove();
  while (list.children.length < entries.length) list.append(make());
  entries.forEach((entry, place) => fill(list.children[place], entry, place));
}

const fromTemplate = (id) => () => $(id).content.firstElementChild.cloneNode(true);

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// What is being typed stays as it is typed, as long as it means the same.
function setField(field, value, meaning) {
  const typing = document.activeElement === field;
  if (typing && (!field.validity.valid || meaning(field.value) === meaning(value))) return;
  field.value = value;
  field.setCustomValidity("");
}

export function readNumber(text) {
  return text.trim() === "" ? null : Number(text.replace(",", ".").replace(/^\s*\.$/, "0"));
}

function drawHeader(state) {
  const { marks } = state;
  const { assignment, questions, students } = marks.overview;
  const left = students.filter((student) => marks.waits(student)).length;
  const scored = students.filter((student) => student.status !== "not graded").length;
  const doubtful = students.filter(needsReview).length;
  document.title = `Marking ${assignment}`;
  setText($("assignment"), assignment);
  drawList($("question"), questions, () => new Option(), (option, question) => {
    const kind = question.isTest ? "Test: " : "";
    setText(
      option,
      kind + question.title + (question.waiting ? ` (${question.waiting} left)` : ""),
    );
    option.title = question.name;
  });
  if ($("question").selectedIndex !== marks.index) $("question").selectedIndex = marks.index;
  Object.assign($("progress"), { max: scored || 1, value: scored - left });
  setText($("left"), left ? `${left} of ${scored} left` : "None left");
  const trouble = marks.unsaved ? "Not saved" : "Out of date";
  const saving = marks.unsaved ? "Saving…" : "Saved";
  setText($("saving"), marks.failure ? `${trouble}. ${marks.failure}` : saving);
  $("saving").classList.toggle("bad", Boolean(marks.failure));
  $("next-review").hidden = !doubtful;
  setText($("next-review"), `${doubtful} to review`);
  $("hide").ariaPressed = state.hidden;
  $("whole").ariaPressed = state.whole;
}

function drawStudents(state) {
  const { marks } = state;
  drawList($("students"), classOf(state), fromTemplate("student-row"), (row, student, place) => {
    const score = marks.scoreOf(marks.markOf(student)) ?? student.automatic;
    const current = student.id === state.student;
    setText(row.children[0], nameOf(state, student, place));
    setText(row.children[1], student.status === "graded" ? "" : "!");
    setText(row.children[2], figure(score));
    row.classList.toggle("waiting", marks.waits(student));
    if (current && row.ariaCurrent !== "true") row.scrollIntoView({ block: "nearest" });
    row.ariaCurrent = current;
  });
}

function drawStudent(state, student) {
  const ungraded = student.status === "not graded";
  setText($("student"), nameOf(state, student));
  setText($("lateness"), student.lateness);
  $("review").hidden = !ungraded && !student.warnings.length;
  $("review").classList.toggle("settled", student.settled);
  setText(
    $("warnings"),
    ungraded ? `Not graded: ${student.problem}.` : student.warnings.join("\n"),
  );
  $("settle").hidden = ungraded;
  setText($("settle"), student.settled ? "Reopen" : "Let the score stand");

  $("trouble").hidden = !state.trouble;
  setText($("trouble-text"), state.trouble?.text ?? "");
  $("insist").hidden = !state.trouble?.mark;
}

function drawMark({ marks, editing }, student) {
  const mark = marks.markOf(student);
  const { rubric, students } = marks.overview;
  const automatic = student.automatic !== null;
  setField($("score"), figure(marks.scoreOf(mark)), readNumber);
  $("score").placeholder = automatic ? figure(student.automatic) : "–";
  setText($("points"), `of ${figure(marks.question.points)}`);
  setText($("verdict"), automatic ? `Scored ${figure(student.automatic)}: ${student.verdict}` : "");
  drawList($("rubric"), rubric, fromTemplate("rubric-row"), (row, item, place) => {
    const [apply, edit] = row.children;
    const uses = students.filter((other) => marks.markOf(other).items.includes(item.id)).length;
    apply.ariaPressed = mark.items.includes(item.id);
    setText(apply.children[0], place < 9 ? String(place + 1) : "");
    setText(apply.children[1], item.text);
    setText(apply.children[2], item.deduction ? `−${figure(item.deduction)}` : "");
    setText(edit, `edit (${uses})`);
  });
  setText($("item-save"), editing ? "Save" : "Add");
  $("item-remove").hidden = !editing;
  setField($("note"), mark.note, (text) => text.trim());
  setField($("extra"), figure(mark.extra), readNumber);
}

const excerpts = new Map();

function excerpt(path) {
  if (!excerpts.has(path)) {
    const html = ask(path).then((reply) => reply.text());
    excerpts.set(path, html);
    html.catch(() => excerpts.delete(path));
    if (excerpts.size > KEPT_EXCERPTS) excerpts.delete(excerpts.keys().next().value);
  }
  return excerpts.get(path);
}

// The answer's digest is in the path, so that a resubmission is fetched anew.
function answerPath({ marks, whole }, student) {
  const query = new URLSearchParams({ student: student.id, answer: student.mark.answer });
  return `questions/${marks.index}/excerpt?${query}${whole ? "&whole=1" : ""}`;
}

const shown = new Map();

// A frame is emptied first, so that one student's answer never stands under another's name.
async function drawFrame(frame, path) {
  if (shown.get(frame) === path) return;
  shown.set(frame, path);
  const { body } = frame.contentDocument;
  body.replaceChildren();
  const html = await excerpt(path).catch(() => null);
  if (shown.get(frame) !== path) return;
  if (html === null) return shown.delete(frame);
  body.innerHTML = html;
  const asked = path.includes("whole=") && body.querySelector(".asked");
  frame.contentWindow.scrollTo(0, asked ? asked.offsetTop - frame.clientHeight / 3 : 0);
}

export function openFrame(frame) {
  frame.srcdoc = `<!DOCTYPE html>${$("frame").innerHTML}<body class="${frame.id}">`;
  return new Promise((resolve) => frame.addEventListener("load", resolve, { once: true }));
}

// `likely` are the students who may be asked for next.
export function draw(state, likely) {
  const student = state.marks.student(state.student);
  drawHeader(state);
  drawStudents(state);
  drawStudent(state, student);
  drawMark(state, student);
  drawFrame($("answer"), answerPath(state, student));
  drawFrame($("solution"), `questions/${state.marks.index}/excerpt`);
  if (!state.marks.failure) likely.forEach((next) => next && excerpt(answerPath(state, next)));
}
