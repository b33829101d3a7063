// Past and planned starts, on one axis of time.

import { at, axis, isBeyond } from "./chart.js";
import { h } from "./dom.js";
import { bookingLane, heading, lane, piece } from "./lanes.js";
import { choice, filter, jobName, legend, pager, queueChoice, search } from "./parts.js";
import { changed, link } from "./place.js";
import { endOf, startOf, stateOf, stateTag, waitOf } from "./runs.js";
import { clock, percent, plural, requests, secondsTo, span } from "./words.js";

const PAGE = 15;
const WINDOWS = [["", "Fit"], ["600", "± 10 minutes"], ["3600", "± 1 hour"], ["21600", "± 6 hours"], ["86400", "± 1 day"], ["604800", "± 1 week"]];
const LEGEND = [
  ["waited", "Waited"],
  ["used", "Running"],
  ["limit", "Until its limit"],
  ["endless", "No limit"],
  ["ended", "Ended"],
  ["failed", "Failed"],
  ["stopped", "Stopped"],
  ["planned", "Planned"],
  ["planned.guess", "Estimated"],
];

const totalOf = ({ past, planned }) => Math.max(past.total, planned.total);

export const timeline = {
  title: "Timeline",
  asks: ({ queue, job, seconds, search, offset }) => ({ page: ["timeline", { queue, job, seconds, search, offset, limit: PAGE }] }),
  unfinished: ({ page }) => !page.forecastTime,
  paging: ({ page }) => [totalOf(page), PAGE],
  draw({ page }, params) {
    const { past, planned, reservations } = page;
    const rows = (title, { total, items }) => [
      heading(title, items.length < total ? `${items.length} of ${plural(total, "start")}` : plural(total, "start")),
      items.map((item) => row(item, page)),
    ];
    const any = totalOf(page) > 0;
    return [
      h(
        "div.tools",
        null,
        search(params, "Search jobs"),
        queueChoice(params, page.queues),
        choice("Window", "seconds", params.seconds ?? "", WINDOWS),
        filter(params, "job", "Only"),
        pager(params, totalOf(page), PAGE, ["Nearer", "Further"]),
      ),
      !any && h("p.card.empty", null, nothing(page, params)),
      (any || reservations.length > 0) &&
        h(
          "div.card.chart.timeline",
          { style: { "--now": at(page.now, page) } },
          any && legend(...LEGEND),
          any && histogram(page),
          h("div.lane.times", null, h("span"), axis(page, { now: true })),
          reservations.length > 0 && [heading("Reservations"), reservations.map((each) => bookingLane(each, page))],
          !page.forecastTime && heading("Planned", "working it out…"),
          planned.items.length > 0 && rows(page.forecastUntil ? `Planned, as far as ${clock(page.forecastUntil, page)}` : "Planned", planned),
          past.items.length > 0 && rows("Started", past),
          any && page.outside > 0 && h("p.dim.note", null, `${plural(page.outside, "more start")} outside this window. `, showAll()),
        ),
    ];
  },
};

const showAll = () => h("a", { href: changed({ seconds: "" }) }, "Show all");

function nothing(page, { search, queue, job }) {
  const filtered = search?.trim() || queue || job;
  if (page.outside) return [`${plural(page.outside, "start")}${filtered ? (page.outside === 1 ? " matches" : " match") : " in all"}, but none in this window. `, showAll()];
  if (!page.forecastTime) return "Working out what is planned…";
  if (filtered) return "No start matches.";
  return page.forecastUntil ? `Nothing has started, and no start is planned before ${clock(page.forecastUntil, page)}.` : "Nothing has started, and no start is planned.";
}

function histogram(page) {
  const { past, planned } = page;
  const most = Math.max(1, ...past.counts.map((count, index) => count + planned.counts[index]));
  const part = (kind, count) => count > 0 && h(`i.${kind}`, { style: { height: percent(count, most) } });
  const column = (count, index) =>
    h("span", { title: plural(count + planned.counts[index], "start") }, part("planned", planned.counts[index]), part("used", count));
  const each = `Starts in each ${span(secondsTo(page.until, page.since) / past.counts.length)}`;
  return lane({ class: "head" }, each, [`at most ${most}`], h("div.histogram", { role: "img", "aria-label": `At most ${plural(most, "start")} at a time` }, past.counts.map(column)));
}

function row(item, page) {
  const job = `${item.namespace}/${item.name}`;
  const facts = [startOf(item, page), waitOf(item), endOf(item, page)];
  const more = [item.kind, item.queue && `queue ${item.queue}`, plural(item.pods, "pod"), requests(item.requests), item.message];
  const props = {
    key: `${item.kind} ${job}`, // so that the focus stays on a job that starts or ends
    class: `is-${item.state}`,
    href: link("job", { job, kind: item.kind }),
    title: more.filter(Boolean).join(" · "),
  };
  return lane(props, [h("span.who", null, jobName(item.namespace, item.name)), " ", stateTag(stateOf(item))], facts, bars(item, page));
}

function bars({ state, stage, queued, start, end, range, estimatedEnd }, page) {
  if (state === "planned") {
    const coming = piece(range ? "planned.guess" : "planned", start, end, page);
    return [piece("waited", queued, page.now, page), range && !isBeyond(range.earliest, page) && piece("range", range.earliest, range.latest, page), coming];
  }
  const waited = piece("waited", queued, start, page);
  if (state !== "running") return [waited, piece(state, start, end, page)];
  const ahead = end ? secondsTo(end, page.now) > 0 && piece("limit", page.now, end, page) : piece("endless", page.now, null, page);
  return [waited, stage !== "stopping" && [ahead, estimatedEnd && piece("used.guess", page.now, estimatedEnd, page)], piece("used", start, page.now, page)];
}
