// Past and planned starts, on one axis of time.

import { h } from "./dom.js";
import { booking } from "./bookings.js";
import { choice, empty, jobName, legend, pager, queueChoice, search } from "./parts.js";
import { link } from "./place.js";
import { clock, percent, plural, relative, requests, secondsTo, span } from "./words.js";

const PAGE = 15;
const WINDOWS = [["", "Fit"], ["600", "± 10 minutes"], ["3600", "± 1 hour"], ["21600", "± 6 hours"], ["86400", "± 1 day"], ["604800", "± 1 week"]];
const TICKS = [15, 30, 60, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 604800, 2592000, 31536000];

export const timeline = {
  title: "Timeline",
  asks: ({ queue, seconds, search, offset }) => ({ page: ["timeline", { queue, seconds, search, offset, limit: PAGE }] }),
  unfinished: ({ page }) => !page.forecastTime,
  draw({ page }, params) {
    const { past, planned } = page;
    const total = Math.max(past.total, planned.total);
    const at = (time) => percent(secondsTo(time, page.since), secondsTo(page.until, page.since));
    const rows = (kind, title, { total, items }) => (items.length > 0 || (kind === "planned" && !page.forecastTime)) && [
      h("h3", { key: kind }, title, h("span.dim", null, items.length < total ? ` · ${items.length} of ${plural(total, "start")}` : ` · ${plural(total, "start")}`)),
      items.map((item) => row(item, page, at)),
    ];
    return [
      h(
        "div.tools",
        null,
        search(params, "Search jobs"),
        queueChoice(params, page.queues),
        choice("Window", "seconds", params.seconds ?? "", WINDOWS),
        legend(["waited", "Waited"], ["used", "Running"], ["limit", "Time limit"], ["ended", "Ended"], ["stopped", "Stopped"], ["planned", "Planned"], ["booked", "Reservation"]),
        pager(params, total, PAGE, ["Nearer", "Further"]),
      ),
      total || page.reservations.length
        ? h(
            "div.card.timeline",
            { style: { "--now": at(page.now) } },
            h("div.lane.head", null, h("span.dim", null, `Starts in each ${span(secondsTo(page.until, page.since) / past.counts.length)}`), histogram(page)),
            h("div.lane.axis", null, h("span"), h("div.track", null, ticks(page, at), h("b.now", null, "now"))),
            page.reservations.length > 0 && [h("h3", { key: "reservations" }, "Reservations"), page.reservations.map((each) => bookingLane(each, page, at))],
            rows("planned", plannedTitle(page), planned),
            rows("past", "Started", past),
          )
        : empty("Nothing has started, and no start is planned."),
    ];
  },
};

function plannedTitle(page) {
  if (!page.forecastTime) return "Planned (working it out…)";
  return page.forecastUntil ? `Planned, as far as ${clock(page.forecastUntil, page)}` : "Planned";
}

function histogram({ past, planned }) {
  const most = Math.max(1, ...past.counts.map((count, index) => count + planned.counts[index]));
  const part = (kind, count) => count > 0 && h(`i.${kind}`, { style: { height: percent(count, most) } });
  const column = (count, index) =>
    h("span", { title: plural(count + planned.counts[index], "start") }, part("planned", planned.counts[index]), part("used", count));
  return h("div.track.histogram", { role: "img", "aria-label": `At most ${plural(most, "start")} at a time` }, past.counts.map(column));
}

function ticks(page, at) {
  const [first, last, now] = [page.since, page.until, page.now].map((time) => Date.parse(time) / 1000);
  const step = TICKS.find((each) => (last - first) / each <= 10) ?? last - first;
  const shift = page.live ? new Date().getTimezoneOffset() * 60 : 0;
  const time = { hour: "2-digit", minute: "2-digit", second: step < 60 ? "2-digit" : undefined };
  const found = [];
  for (let moment = Math.ceil((first - shift) / step) * step + shift; moment < last; moment += step) {
    if (Math.min(Math.abs(moment - now), moment - first, last - moment) < (last - first) / 30) continue;
    const date = new Date(moment * 1000).toISOString();
    const parts = (moment - shift) % 86400 ? time : { day: "numeric", month: "short" };
    found.push(h("span", { style: { left: at(date) } }, clock(date, page, parts)));
  }
  return found;
}

function bookingLane(item, page, at) {
  const label = booking(item, page.now);
  return h(
    "a.lane",
    { key: `reservation ${item.name}`, href: link("map", { reservation: item.name }), title: label, "aria-label": `${item.name}: ${label}`, "data-stop": true },
    h("span.figures", null, h("span.name", null, item.name), h("span.dim", null, relative(item.start, page.now))),
    h("div.track", null, h("i.booked", { style: { left: at(item.start), right: `calc(100% - ${at(item.end)})` } })),
  );
}

function row(item, page, at) {
  const { state, start, end, queued } = item;
  const piece = (kind, from, to) => h(`i.${kind}`, { style: { left: at(from), right: `calc(100% - ${at(to)})` } });
  const open = !end || secondsTo(end, page.until) > 0;
  const pieces = {
    planned: () => piece(open ? "planned.open" : "planned", start, end ?? page.until),
    running: () => [piece(open ? "limit.open" : "limit", page.now, end ?? page.until), piece("used", start, page.now)],
  };
  const job = `${item.namespace}/${item.name}`;
  const over = state === "ended" || state === "stopped";
  const ending = end ? `${over ? state : "time limit"} ${relative(end, page.now)}` : "no time limit";
  const waited = queued && `waited ${span(Math.max(0, secondsTo(start, queued)))}`;
  const facts = [`${state === "planned" ? "starts" : "started"} ${relative(start, page.now)}`, waited, ending, item.queue && `queue ${item.queue}`, plural(item.pods, "pod"), requests(item.requests)];
  const label = facts.filter(Boolean).join(", ");
  const href = state === "running" ? link("map", { job }) : link(over ? "timeline" : "waiting", { search: job });
  return h(
    "a.lane",
    { key: `${job} ${state === "planned" || start}`, class: `is-${state}`, href, title: label, "aria-label": `${job}: ${label}`, "data-stop": true },
    h("span.figures", null, h("span.name", null, jobName(item.namespace, item.name)), h("span.dim", null, relative(start, page.now))),
    h("div.track", null, queued && piece("waited", queued, start), pieces[state]?.() ?? piece(state, start, end)),
  );
}
