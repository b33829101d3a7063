// Asks the API for what the present view needs, again and again while somebody looks, and draws it.
//
// A view has a `title`, `asks(params)` and `draw(answers, params, redraw)`. It may have `tab: false`, `unfinished(answers)`
// if a snapshot should be asked again, and `paging(answers)`, which gives [the number of rows, the rows on a page].

import { get, poll, token } from "./api.js";
import { h, render } from "./dom.js";
import { badAddress, header, scope, signInForm, warning } from "./frame.js";
import { job } from "./job.js";
import { keepingFocus, listen } from "./keys.js";
import { map } from "./map.js";
import { overview } from "./overview.js";
import { changed, here } from "./place.js";
import { plan } from "./plan.js";
import { queues } from "./queues.js";
import { timeline } from "./timeline.js";
import { usage } from "./usage.js";
import { waiting } from "./waiting.js";

const VIEWS = { overview, queues, waiting, map, plan, timeline, usage, job };
const TABS = Object.entries(VIEWS).filter(([, view]) => view.tab !== false);
const SETTLING = 120; // between a key in the search field and the request
const NO_DATA = { summary: null, answers: null, answered: "" }; // `answered` is the view that the answers are for

const state = {
  ...NO_DATA,
  failure: null, // of the last request for them
  silence: null, // of the last request for the status
  silentSince: null, // since when the API server has not answered bayplan
  locked: false,
  paused: false,
  busy: true,
};

const present = () => (Object.hasOwn(VIEWS, here().view) ? VIEWS[here().view] : null);
const refusal = (answers) => Object.values(answers).find((answer) => answer.status === 400);
const unwelcome = (error) => error?.status === 401 || error?.status === 403;
const watched = () => !state.locked && !state.paused;

async function askView(signal) {
  const asks = Object.entries({ summary: ["summary", {}], ...present()?.asks(here().params) });
  return Object.fromEntries(await Promise.all(asks.map(async ([name, ask]) => [name, await get(...ask, signal)])));
}

function takeView({ answer: answers, error = null }) {
  const view = answers && !refusal(answers) ? present() : null;
  if (view?.paging && turnedBack(...view.paging(answers))) return false;
  Object.assign(state, { failure: error, busy: false });
  if (answers) Object.assign(state, { summary: answers.summary, answers, answered: here().view });
  if (unwelcome(error)) Object.assign(state, NO_DATA, { locked: true });
  draw();
  return watched() && Boolean(error || state.summary.live || view?.unfinished?.(answers));
}

/** Goes to the last page that has rows, if the address is past it. */
function turnedBack(total, size) {
  const offset = Number(here().params.offset ?? 0);
  if (!offset || offset < total) return false;
  location.replace(changed({ offset: Math.max(0, Math.ceil(total / size) - 1) * size }));
  return true;
}

function takeStatus({ answer, error = null }) {
  if (answer && state.silence) data.start(); // its request may still hang on a leader that has been replaced
  const news = { silence: unwelcome(error) ? null : error, silentSince: answer?.silentSince ?? null };
  if (news.silence !== state.silence || news.silentSince !== state.silentSince) {
    Object.assign(state, news);
    draw();
  }
  return watched() && (!answer || answer.live);
}

// A large cluster's view may take long, so it is the status, which costs nothing, that must come within seconds.
const data = poll(askView, takeView, { interval: 2000, patience: 60000 });
const status = poll((signal) => get("status", {}, signal), takeStatus, { interval: 2000, patience: 4000 });

function start() {
  data.start();
  status.start();
}

function pause() {
  state.paused = !state.paused;
  for (const each of [data, status]) state.paused ? each.stop() : each.start();
  draw();
}

function signIn(given) {
  if (given) sessionStorage.setItem("token", given);
  else sessionStorage.removeItem("token");
  Object.assign(state, NO_DATA, { failure: null, silence: null, locked: false });
  start();
  draw();
}

function content() {
  const { view, params } = here();
  if (state.locked) return signInForm(state.failure, signIn);
  if (!present()) return badAddress(`there is no view ${view}`, TABS[0][0]);
  if (state.answered !== view) return !state.failure && h("p.empty", null, "Loading…");
  const refused = refusal(state.answers);
  if (refused) return badAddress(refused.failure, view);
  try {
    return [scope(state.summary), present().draw(state.answers, params, draw)];
  } catch (error) {
    reportError(error); // and do not leave the last picture up as if it were live
    return h("p.card.empty", { role: "alert" }, "This view could not be drawn. Reload the page.");
  }
}

function draw() {
  const alert = !state.locked && warning(state);
  document.title = `${present()?.title ?? "Not found"} · bayplan`;
  keepingFocus(() =>
    render(
      document.getElementById("app"),
      header(TABS, here().view, { ...state, stale: Boolean(alert) }, { pause, signOut: () => signIn("") }),
      alert,
      h("main", { tabindex: -1, "aria-busy": String(state.busy), "data-view": state.answered, "data-stale": Boolean(alert) }, content()),
    ),
  );
}

addEventListener("hashchange", () => {
  state.busy = true;
  data.start(document.activeElement.id === "search" ? SETTLING : 0);
  draw();
});
document.addEventListener("visibilitychange", () => document.hidden || !watched() || start());
listen(TABS.map(([name]) => name));
draw();
start();
