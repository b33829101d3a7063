// One job: why it waits and for whom, its nodes, and its history.

import { h } from "./dom.js";
import { jobLink, jobName, pager } from "./parts.js";
import { link } from "./place.js";
import { endOf, startOf, stateOf, stateTag, waitOf, whyStopped } from "./runs.js";
import { reasons, start } from "./why.js";
import { atClock, clock, count, plural, relative, requests, secondsTo, span, when } from "./words.js";

const PAGE = 48;
const MOST_FITTING = 100; // as many as the API names
const RELATIONS = { ahead: "Goes first", behind: "Must end", evicts: "Makes way" };

export const job = {
  title: "Job",
  tab: false,
  asks: ({ job, kind, offset }) => ({ page: ["job", { job, kind, offset, limit: PAGE }] }),
  unfinished: ({ page }) => page.waiting && !page.forecastTime,
  paging: ({ page }) => [page.nodes?.total ?? 0, PAGE],
  draw({ page }, params) {
    if (page.failure) return missing(params.job);
    const name = `${page.namespace}/${page.name}`;
    const section = (title, ...content) => h("section.card", { key: title, "aria-label": title }, h("h3", null, title), content);
    return h(
      "article.job-page",
      null,
      title(page, name),
      h(
        "div.story",
        null,
        page.waiting && section(page.waiting.verdict === "never" ? "Why it cannot start" : "Why it waits", reasons(page.waiting), page.waiting.start && h("p.outlook", null, page.waiting.start.message)),
        page.checks.length > 0 && section("Why it waits", reasons({ reasons: page.checks, deciding: page.checks.length, remedies: [] }), h("p.outlook", null, "It has quota, and starts once its checks are ready.")),
        page.waitingPods.length > 0 && section("Pods that wait", waitingPods(page.waitingPods)),
        page.waitsFor.length > 0 && section("What it waits for", h("ul.rivals", null, page.waitsFor.map((each) => rival(each, page)))),
        page.nodes.total > 0 && section(nodesTitle(page.nodes), nodes(page, params, name)),
        page.history.length > 0 && section("History", history(page)),
      ),
      h("section.card.facts", { "aria-label": "Facts" }, facts(page)),
    );
  },
};

function missing(name) {
  return h(
    "p.card.empty",
    null,
    "No job ",
    h("b", null, name),
    " waits or runs, and none is remembered. ",
    h("a", { href: link("timeline", { search: name.split("/").at(-1) }) }, "Search the timeline"),
  );
}

function title(page, name) {
  const { kind, state, waiting, run, partOf, otherKinds } = page;
  const queued = waiting?.state === "Pending"; // or else it is held or inactive
  const summary = waiting ? queued && `has waited ${span(waiting.waitSeconds)}` : run && [startOf(run, page), endOf(run, page)].join(" · ");
  return h(
    "div.title",
    null,
    h("h2", null, jobName(page.namespace, page.name), " ", stateTag(waiting && !queued ? waiting.state : state)),
    h(
      "p.dim",
      null,
      [kind, summary].filter(Boolean).join(" · "),
      partOf && [" · part of ", jobLink(partOf)],
      otherKinds.map((other) => [" · ", h("a", { href: link("job", { job: name, kind: other }) }, `the ${other} of this name`)]),
    ),
  );
}

function facts(page) {
  const { waiting, run, queue, timeLimitSeconds: limit } = page;
  const entries = [
    ["Start", waiting && start(waiting, page)],
    ["Started", run && run.stage !== "checks" && clock(run.start, page)],
    ["Queue", queue && [h("a", { href: link("waiting", { queue }) }, queue), waiting?.position != null && h("small", null, `place ${count(waiting.position + 1)} in line`)]],
    ["LocalQueue", page.localQueue],
    ["Asks for", [requests(page.requests) || "nothing", h("small", null, `in ${plural(page.pods, "pod")}`)]],
    ["Time limit", limit ? [span(limit), page.evictions > 0 && h("small", null, "for this run")] : (waiting || run?.state === "running") && "none"],
    ["Priority", page.priority != null && count(page.priority)],
    ["User", page.user],
    ["Evictions", page.evictions > 0 && count(page.evictions)],
  ];
  return h("dl", null, entries.map(([term, value]) => value && h("div", { key: term }, h("dt", null, term), h("dd", null, value))));
}

/** Pods that are told the same are listed together. */
function waitingPods(pods) {
  const alike = Map.groupBy(pods, (pod) => JSON.stringify([pod.verdict, pod.reasons]));
  const names = (group) => group.map((pod, index) => [index > 0 && ", ", jobLink(`${pod.namespace}/${pod.name}`, pod.kind)]);
  return [...alike.values()].map((group) => h("div.pods", null, h("p", null, names(group)), reasons(group[0])));
}

function rival({ name, relation, run }, page) {
  const booked = /^Reservation (.*)/s.exec(name);
  const who = booked ? h("a", { href: link("map", { reservation: booked[1] }) }, name) : name.includes("/") ? jobLink(name, run?.kind) : name;
  const about = run && [requests(run.requests), run.queue && `queue ${run.queue}`, startOf(run, page), endOf(run, page)].filter(Boolean).join(" · ");
  return h("li", { key: name }, h("span.dim", null, RELATIONS[relation]), h("div", null, who, " ", run && stateTag(stateOf(run)), about && h("small", null, about)));
}

const nodesTitle = ({ state }) => ({ running: "Its nodes", reserved: "Nodes reserved for it", fits: "Nodes that it fits on", ran: "Nodes that it ran on" })[state];

function nodes(page, params, name) {
  const { state, total, items, start: from, estimated } = page.nodes;
  const card = ({ name, model, share }) => h("small", null, `${[name, model].filter(Boolean).join(", ")}: ${share < 1 ? `${count(100 * share)}% of it` : "all of it"}`);
  const node = ({ name, pods, requests: asked = {}, cards = [] }) =>
    h("li", { key: name }, h("a", { href: link("map", { node: name }), "data-stop": true }, name), pods && h("small", null, [plural(pods, "pod"), requests(asked)].filter(Boolean).join(" · ")), cards.map(card));
  const forecast = page.waiting?.start?.time;
  const after = page.waiting?.startsAfter;
  const differs = from && (after ? secondsTo(after, from) > 0 : forecast && Math.abs(secondsTo(forecast, from)) >= 60);
  const placed = state === "running" || state === "reserved";
  return [
    h(
      "div.tools",
      null,
      h("span.dim", null, plural(total, "node"), state === "fits" && total === MOST_FITTING && " or more", from && `, ${estimated ? "estimated to be free" : "free"} ${when(from, page)}`),
      placed && [h("a", { href: link("map", { job: name }) }, "On the map"), h("a", { href: link("plan", { job: name }) }, "In the plan")],
      pager(params, total, PAGE),
    ),
    h("ul.hosts", null, items.map(node)),
    differs && h("p.dim.outlook", null, "Its forecast start is another time, since the forecast also plays out the jobs that may go before it."),
  ];
}

function history(page) {
  const line = (event) =>
    h(
      "li",
      { class: `is-${event.event}` },
      h("time", { datetime: event.time, title: `${atClock(event.time, page)}, ${relative(event.time, page.now)}` }, clock(event.time, page)),
      h("div", null, told(event), event.earlier && h("span.dim", null, " (an earlier job of this name)"), event.message && h("small", null, event.message)),
    );
  return h("ol.events", null, page.history.map(line));
}

function told({ event, queue, waitSeconds, runSeconds, reason, preemptor }) {
  if (event === "submitted") return h("b", null, "Submitted");
  if (event === "started") return [h("b", null, "Started"), queue && ` in ${queue}`, h("span.dim", null, ` · ${waitOf({ waitSeconds })}`)];
  const why = event === "stopped" && whyStopped(reason);
  return [h("b", null, event[0].toUpperCase() + event.slice(1)), runSeconds != null && ` after ${span(runSeconds)}`, why && `: ${why}`, preemptor && [" for ", jobLink(preemptor)]];
}
