// Asks the API for what the present view needs, again and again while somebody looks, and draws it.

import { h, render } from "./dom.js";
import { header, signInForm, totals } from "./frame.js";
import { listen } from "./keys.js";
import { map } from "./map.js";
import { here, queryOf } from "./place.js";
import { queues } from "./queues.js";
import { timeline } from "./timeline.js";
import { waiting } from "./waiting.js";

const VIEWS = { queues, waiting, map, timeline };
const INTERVAL = 2000;
const SETTLING = 120; // between a key in the search field and the request
const PATIENCE = 60000;

const state = { summary: null, answers: null, answered: "", failure: "", locked: false, paused: false, busy: true };
let timer, asking;

const present = () => (Object.hasOwn(VIEWS, here().view) ? here().view : "queues");
const token = () => sessionStorage.getItem("token");

async function get(path, params, signal) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  const response = await fetch(`dashboard/v1/${path}${queryOf(params)}`, { headers, signal });
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  const message = body?.message ?? `The server answered ${response.status}.`;
  if (response.status === 404 && path === "node") return { failure: message };
  throw Object.assign(new Error(message), { status: response.status });
}

async function refresh() {
  clearTimeout(timer);
  asking?.abort();
  const own = (asking = new AbortController());
  const signal = AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE)]);
  const view = present();
  const asks = Object.entries({ summary: ["summary", {}], ...VIEWS[view].asks(here().params) });
  try {
    const answers = Object.fromEntries(await Promise.all(asks.map(async ([name, ask]) => [name, await get(...ask, signal)])));
    if (own.signal.aborted) return;
    Object.assign(state, { summary: answers.summary, answers, answered: view, failure: "", locked: false });
  } catch (error) {
    if (own.signal.aborted) return;
    state.failure = error.status ? error.message : "bayplan does not answer.";
    state.locked = error.status === 401 || error.status === 403;
    if (state.locked) Object.assign(state, { summary: null, answers: null, answered: "" });
    if (error.status === 401) state.failure = token() ? "That token was not accepted, or has expired." : "";
  }
  state.busy = false;
  const moving = state.failure || state.summary?.live || (state.answered === view && VIEWS[view].unfinished?.(state.answers));
  if (moving && !state.locked && !state.paused && !document.hidden) timer = setTimeout(refresh, INTERVAL);
  draw();
}

function pause() {
  state.paused = !state.paused;
  clearTimeout(timer);
  if (!state.paused) refresh();
  draw();
}

function signIn(given) {
  if (given) sessionStorage.setItem("token", given);
  else sessionStorage.removeItem("token");
  refresh();
}

function content(view) {
  if (state.locked) return signInForm(state.failure, signIn);
  return [
    state.failure && h("p.notice.bad", { role: "alert" }, state.failure),
    state.summary && totals(state.summary),
    state.answered === view ? VIEWS[view].draw(state.answers, here().params, draw) : !state.failure && h("p.empty", null, "Loading…"),
  ];
}

function draw() {
  const view = present();
  const focused = document.activeElement;
  document.title = `${VIEWS[view].title} · bayplan`;
  render(
    document.getElementById("app"),
    header(VIEWS, view, { ...state, signedIn: Boolean(token()) }, { pause, signOut: () => signIn("") }),
    h("main", { "aria-busy": String(state.busy), "data-view": state.answered }, content(view)),
  );
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true }); // it was moved
}

addEventListener("hashchange", () => {
  clearTimeout(timer);
  asking?.abort();
  state.busy = true;
  timer = setTimeout(refresh, document.activeElement.id === "search" ? SETTLING : 0);
  draw();
});
document.addEventListener("visibilitychange", () => document.hidden || state.paused || state.locked || refresh());
listen(Object.keys(VIEWS));
draw();
refresh();
