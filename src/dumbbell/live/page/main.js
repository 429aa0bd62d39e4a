// The page's state, and how its parts are joined. Every change goes through `change`.

import { fromAddress, toAddress } from "./address.js";
import { CHARTS, linesOf, topOf } from "./charts.js";
import { Column } from "./column.js";
import { Connection } from "./connection.js";
import { Controls } from "./controls.js";
import { byId, rem, say } from "./dom.js";
import { Lessons } from "./lessons.js";
import { showSharing } from "./sharing.js";
import { Timeline } from "./timeline.js";

const MAX_CHOICES = 4;
const NEXT_SENDERS = ["cubic", "bbr", "qtcp_plus", "newreno", "vegas"]; // for "Add a choice"
const CROWDED_REM = 24; // a narrower column stacks its controls
const [SLOW_MS, ADDRESS_MS] = [600, 150];

const state = { menu: null, view: null, lesson: null, step: 0, played: 1, large: false };
const columns = [];
let answer = { columns: [] };
let lessons, settings, slowTimer, addressTimer;

const controls = new Controls(state, change);
const timeline = new Timeline(state, {
  change,
  onPlayed: (played) => columns.forEach((column) => column.learner.paint(played)),
  onPaused: keepAddress,
});
const connection = new Connection({ onMenu, onAnswer, onClose });

function change(changes) {
  if (!state.menu) return;
  state.view = { columns: [{}], ...state.view, ...changes };
  connection.ask(state.view);
  byId("columns").ariaBusy = "true";
  slowTimer ??= setTimeout(() => {
    byId("status").textContent = "Simulating… An algorithm's first run also compiles it.";
  }, SLOW_MS);
  showControls();
  keepAddress();
}

function replaceView(view) {
  byId("options").close();
  state.view = {};
  change(view ?? state.menu.first_view);
}

function showControls() {
  const count = Math.min(state.view.columns.length, MAX_CHOICES);
  while (columns.length > count) columns.pop().remove();
  while (columns.length < count) {
    columns.push(new Column(state, columns.length, { change, zoom: (span) => timeline.zoom(span) }));
  }
  for (const column of columns) column.showChoice();
  byId("add").disabled = count === MAX_CHOICES;
  byId("columns").classList.toggle("crowded", byId("columns").clientWidth / count < CROWDED_REM * rem());
  controls.show(settings, !connection.isBusy);
}

/** Browsers limit how often an address may change, so this waits for a pause. */
function keepAddress() {
  clearTimeout(addressTimer);
  if (state.view) addressTimer = setTimeout(() => history.replaceState(null, "", toAddress(state)), ADDRESS_MS);
}

function restore(hash = location.hash) {
  const { view, large, ...rest } = fromAddress(hash);
  Object.assign(state, rest);
  setLarge(large);
  lessons.show();
  replaceView(view ?? lessons.view());
}

function openLesson(lesson, step) {
  Object.assign(state, { lesson, step });
  lessons.show();
  timeline.seek(1);
  timeline.pause();
  if (lesson) replaceView(lessons.view());
}

function setLarge(large) {
  state.large = large;
  byId("large").ariaPressed = String(large);
  document.documentElement.classList.toggle("large", large);
}

/** The menu comes when the socket opens, and again whenever a plug-in has been saved. */
function onMenu({ menu, load_error }) {
  state.menu = menu;
  say(byId("load-error"), load_error && `${load_error}\nThe charts show the last version that loaded.`);
  if (lessons) return change({});
  lessons = new Lessons(state, openLesson);
  restore();
}

function onAnswer(message) {
  answer = { columns: [], ...message };
  endWait();
  draw();
  byId("columns").ariaBusy = String(connection.isBusy);
  dispatchEvent(new CustomEvent("drawn", { detail: { cpu_s: message.cpu_s } }));
}

function onClose() {
  endWait();
  say(byId("error"), "The lab has stopped. Start `dumbbell lab` again, and this page will carry on.");
}

function endWait() {
  clearTimeout(slowTimer);
  slowTimer = null;
  byId("status").textContent = "";
}

function draw() {
  const errors = new Set(answer.columns.map(({ error }) => error));
  const sharedError = answer.error ?? (errors.size === 1 ? [...errors][0] : null);
  say(byId("error"), sharedError);
  const drawn = [];
  columns.forEach((column, i) => {
    const result = answer.columns[i];
    column.showError(sharedError ? null : result?.error, !result?.figures);
    if (!result?.figures) return;
    column.showFigures(result);
    drawn.push({ column, result, lines: linesOf(result) });
  });
  settings = drawn[0]?.result.settings ?? settings;
  showControls();
  const tops = CHARTS.map(([key]) => topOf(drawn.map(({ lines }) => lines), key));
  for (const { column, lines } of drawn) column.charts.draw(lines, tops, state.large);
  if (drawn.length) timeline.show(drawn.map(({ lines }) => lines), settings);
  byId("share").disabled = !drawn.length;
  if (byId("sharing").open) share();
}

function redraw() {
  if (answer.columns.length) draw();
}

function share() {
  showSharing(answer.columns.filter(({ command }) => command), new URL(toAddress(state), location).href);
}

byId("scenario").onchange = ({ target }) => replaceView({ scenario: target.value, columns: state.view.columns });
byId("add").onclick = () => {
  const shown = columns.map((column) => column.part("sender").value);
  const sender = NEXT_SENDERS.find((name) => !shown.includes(name));
  change({ columns: [...state.view.columns, { ...state.view.columns.at(-1), sender }] });
};
byId("reset").onclick = () => {
  openLesson(null, 0);
  replaceView(null);
};
byId("large").onclick = () => {
  setLarge(!state.large);
  keepAddress();
  redraw();
};
byId("panel").onclick = () => {
  byId("network").hidden = !byId("network").hidden;
  byId("panel").ariaExpanded = String(!byId("network").hidden);
  redraw();
};
byId("share").onclick = () => {
  share();
  byId("sharing").showModal();
};
for (const button of document.querySelectorAll("dialog .close")) {
  button.onclick = () => button.closest("dialog").close();
}
addEventListener("keydown", ({ key }) => key === "Escape" && byId("options").close());
// The event has the new address even if `keepAddress` has just written the old one back.
addEventListener("hashchange", ({ newURL }) => lessons && restore(new URL(newURL).hash));
addEventListener("resize", redraw);
