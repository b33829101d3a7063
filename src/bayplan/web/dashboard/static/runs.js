// A run in words, for the timeline and a job's page.

import { h } from "./dom.js";
import { clock, relative, secondsTo, span, when } from "./words.js";

const STATES = {
  waiting: "Waiting",
  planned: "Planned",
  estimated: "Estimated",
  checks: "In checks",
  running: "Running",
  stopping: "Stopping",
  ended: "Ended",
  failed: "Failed",
  stopped: "Stopped",
};

const STOPS = {
  Deleted: "deleted",
  TimeLimit: "reached its limit",
  Preempted: "preempted",
  Evicted: "evicted",
  Moved: "moved",
  Deactivated: "deactivated",
  NodeReserved: "its node was booked",
  PodsReadyTimeout: "its pods were not ready in time",
};

export const stateTag = (state) => h("span.tag.run", { class: `is-${state}` }, STATES[state] ?? state);

/** The state, or the finer stage that it is in. */
export const stateOf = (run) => run.stage ?? (run.range ? "estimated" : run.state);

/** Why a run was stopped. Empty if that is not known. */
export const whyStopped = (reason) => (reason ? (Object.hasOwn(STOPS, reason) ? STOPS[reason] : `evicted (${reason})`) : "");

export function startOf(run, page) {
  if (run.range) return `may start ${relative(run.start, page.now)}, ${rangeOf(run, page)}`;
  if (run.state === "planned") return `starts ${when(run.start, page)}`;
  return `${run.stage === "checks" ? "got quota" : "started"} ${relative(run.start, page.now).replace("now", "just now")}`;
}

export function waitOf({ state, waitSeconds }) {
  if (state === "planned") return `has waited ${span(waitSeconds)}`;
  return waitSeconds < 1 ? "no wait" : `waited ${span(waitSeconds)}`;
}

export function endOf(run, page) {
  const { state, end } = run;
  if (state === "planned") return end ? `for up to ${span(secondsTo(end, run.start))}` : "no time limit";
  if (state !== "running") return [`ran ${span(secondsTo(end, run.start))}`, state === "stopped" && whyStopped(run.reason)].filter(Boolean).join(", ");
  if (run.stage === "stopping") return "its pods are being stopped";
  if (end) return secondsTo(end, page.now) < 0 ? `time limit passed ${relative(end, page.now)}` : `time limit ${relative(end, page.now)}`;
  return run.estimatedEnd ? `no time limit, may end ${relative(run.estimatedEnd, page.now)}` : "no time limit";
}

const rangeOf = ({ range }, page) => `between ${clock(range.earliest, page)} and ${clock(range.latest, page)}`;
