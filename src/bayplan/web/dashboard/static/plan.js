// The plan, as nodes against time: what runs until when, and what is reserved for whom.

import { axis, isBeyond, readings, scale, stacked, stretch } from "./chart.js";
import { h } from "./dom.js";
import { bookingKind, bookingLane, heading, lane, piece } from "./lanes.js";
import { choice, ELSEWHERE, empty, filter, jobName, legend, pager, search } from "./parts.js";
import { changed, link } from "./place.js";
import { clock, count, noun, percent, plural, secondsTo, size, when } from "./words.js";

const PAGE = 32;
const FIRST_HOLDS = 8; // that are listed until the rest are asked for
const SLOT = 1.15; // the height of a bar with a label, in rem
const WINDOWS = [["", "Fit"], ["3600", "1 hour"], ["21600", "6 hours"], ["86400", "1 day"], ["259200", "3 days"], ["604800", "1 week"], ["2592000", "30 days"]];
const ROWS = [["", "Fit"], ["domains", "Domains"], ["nodes", "Nodes"]];

/** By the API's name for a sum: its class and its words. Work is stacked from the bottom, and whole nodes hang from the top. */
const WORK = {
  never: ["no-end", "Runs, with no end"],
  estimate: ["runs.guess", "Runs, to an estimated end"],
  evicted: ["no-end.guess", "Placeholder, until a reservation evicts it"],
  limit: ["runs", "Runs, until its time limit"],
  stopping: ["leaving", "Stopping, or left over"],
  reserved: ["reserved", "Reserved"],
  reservedByEstimate: ["reserved.guess", "Reserved, from an estimated start"],
  hidden: ["elsewhere", "Other namespaces, whose ends are not shown"],
};
const NODES = { closed: ["closed", "Out of use"], maintenance: ["maintenance", "Maintenance"], booked: ["for-queue", "Booked for a queue"] };

export const plan = {
  title: "Plan",
  asks: ({ resource, seconds, domain, job, rows, search, offset }) => ({ page: ["plan", { resource, seconds, domain, job, rows, search, offset, limit: PAGE }] }),
  paging: ({ page }) => [page.total, PAGE],
  draw({ page }, params) {
    return [
      h(
        "div.tools",
        null,
        search(params, "Search nodes and jobs"),
        choice("Resource", "resource", page.resource, page.resources.map((name) => [name, noun(name)])),
        choice("Next", "seconds", params.seconds ?? "", WINDOWS),
        choice("Rows", "rows", params.rows ?? "", ROWS),
        filter(params, "domain", "In"),
        filter(params, "job", "Nodes of"),
        pager(params, page.total, PAGE),
      ),
      page.nodes ? chart(page, params) : empty(nothing(page, params)),
    ];
  },
};

function nothing(page, { search, domain, job }) {
  if (!page.resources.length) return "There are no nodes.";
  if (job) return `No node runs or is reserved for ${job} with any ${noun(page.resource)}.`;
  return search?.trim() || domain ? "No node matches." : `No node has any ${noun(page.resource)}.`;
}

function chart(page, params) {
  const { holds, reservations, levels } = page;
  const listed = params.holds ? holds : holds.slice(0, FIRST_HOLDS);
  const present = new Set([...Object.keys(levels), ...[...holds, ...page.items.flatMap((item) => item.bars)].map(levelOf)]);
  for (const { queues } of reservations) present.add(queues.length ? "booked" : "maintenance");
  const amount = (value) => size(page.resource, value);
  const describe = (index) => Object.entries({ ...WORK, ...NODES }).flatMap(([name, [, text]]) => (levels[name]?.[index] ? [`${text}: ${amount(levels[name][index])}`] : []));
  const parts = Object.values(levels)[0]?.length;
  const byDomain = page.rows === "domains";
  return h(
    "div.card.chart.plan",
    null,
    legend(...Object.entries({ ...WORK, ...NODES }).flatMap(([name, entry]) => (present.has(name) ? [entry] : [])), ["spare", "Free, or not yet planned"]),
    h(
      "div.lane.head",
      null,
      h("span.about", null, h("span.name", null, `${plural(page.nodes, "node")} in all`), h("small", null, inUse(page, page))),
      h("div.track.sums", { role: "img", "aria-label": inUse(page, page) }, areas(page), scale(page.size, amount), parts && readings(page, parts, describe)),
    ),
    h("div.lane.times", null, h("span"), axis(page, { now: true })),
    holds.length > 0 && [heading("Reserved for waiting jobs", count(holds.length)), listed.map((hold) => holdLane(hold, page))],
    listed.length < holds.length && h("p.note", null, h("a", { href: changed({ holds: "all", offset: params.offset }) }, `Show all ${count(holds.length)}`)),
    reservations.length > 0 && [heading("Booked by date", count(reservations.length)), reservations.map((each) => bookingLane(each, page))],
    heading(byDomain ? "Domains" : "Nodes", byDomain ? "open one for its nodes" : page.total < page.nodes && "those with the same plan share a row"),
    page.items.map((item) => (byDomain ? domainLane : nodeLane)(item, page, params)),
    h("p.dim.note", null, "A waiting job is drawn here once it has a reservation. The forecast starts of the others are on the ", h("a", { href: link("timeline") }, "timeline"), "."),
  );
}

function levelOf({ state, ends, estimated }) {
  return state === "running" ? ends : estimated ? "reservedByEstimate" : state;
}

const inUse = ({ used, size: whole }, { resource }) => `${size(resource, used)} of ${size(resource, whole)} ${noun(resource)} in use now`;

function areas({ levels, size: whole }) {
  const layers = (kinds) => Object.entries(kinds).flatMap(([name, [kind]]) => (levels[name] ? [[kind, levels[name]]] : []));
  return [stacked(layers(WORK), whole), stacked(layers(NODES), whole, { fromTop: true })];
}

function domainLane(item, page, params) {
  const path = item.domain.join("/");
  const props = { key: `domain ${path}`, class: "domain", href: changed({ domain: path, rows: path && path !== params.domain ? "" : "nodes" }) };
  return lane(props, path || "Other nodes", [plural(item.nodes, "node"), inUse(item, page)], h("div.sums", null, areas(item)));
}

function holdLane(hold, page) {
  const { job, start, end, estimated, nodes, amount } = hold;
  const until = end ? `to ${clock(end, page)}` : hold.ends === "never" ? "on, with no limit" : "on";
  const facts = [`${size(page.resource, amount)} ${noun(page.resource)} on ${plural(nodes, "node")}`, `${estimated ? "from about " : end ? "" : "from "}${clock(start, page)} ${until}`];
  const props = { key: `hold ${job ?? start}`, class: "hold", href: job && link("job", { job }) };
  return lane(props, job ? named(job) : `Work in ${ELSEWHERE}`, facts, piece(estimated ? "reserved.guess" : "reserved", start, end, page));
}

const named = (job) => jobName(...job.split(/\/(.*)/s));

function times({ state, start, end, ends, estimated }, page) {
  if (state === "hidden") return "in use now";
  if (state === "stopping") return "to be stopped";
  if (state === "reserved") {
    const until = ends === "limit" ? `, until ${clock(end, page)}` : ends === "never" ? ", with no time limit" : "";
    return `${estimated ? "estimated to start" : "starts"} ${when(start, page)}${until}`;
  }
  if (ends === "never") return "no time limit";
  if (ends === "evicted") return `a placeholder, to be evicted ${when(end, page)}`;
  if (ends === "estimate") return `no time limit, estimated to end ${when(end, page)}`;
  return secondsTo(end, page.now) < 0 ? "past its time limit" : `time limit ${when(end, page)}`;
}

function nodeLane(item, page) {
  const { names, nodes, bars, closed } = item;
  const [placed, height] = stack(bars, item.size, page);
  const slots = Math.min(8, Math.max(2, Math.round(height / Math.min(height, ...placed.map(([bar]) => (bar.job && bar.state !== "stopping" ? bar.amount : height))))));
  const nodeLink = (name, index) => [index > 0 && ", ", h("a", { key: name, href: link("map", { node: name }), "data-stop": index === 0 }, name)];
  const title = [names.map(nodeLink), nodes > names.length && h("span.dim", null, ` and ${count(nodes - names.length)} more`)];
  const each = `${nodes > 1 ? `${plural(nodes, "node")} of ` : ""}${size(page.resource, item.size)} ${noun(page.resource)}`;
  const facts = [item.domain.join("/"), each, ...closed];
  const booked = page.reservations.filter((booking) => item.reservations.includes(booking.name) && !isBeyond(booking.start, page));
  return lane(
    { key: `node ${names[0]}`, class: "node", style: { "--height": `${slots * SLOT}rem` } },
    title,
    facts,
    closed.length > 0 && h("i.band.closed", { style: stretch(page.since, null, page) }),
    booked.map((booking) => h(`i.band.${bookingKind(booking)}`, { title: `Reservation ${booking.name}`, style: stretch(booking.start, booking.end, page) })),
    placed.map(([bar, bottom]) => jobBar(bar, bottom, height, page)),
  );
}

/** Gives each bar within the window the lowest place at which it overlaps no other, and the height that they need. */
function stack(bars, whole, page) {
  const offset = (time) => secondsTo(time, page.since);
  const timed = bars.filter((bar) => bar.state !== "reserved" || !isBeyond(bar.start, page)).map((bar) => {
    const from = bar.state === "reserved" ? offset(bar.start) : -Infinity;
    // What runs in another namespace has no end to show, and must leave the reservations their room.
    const to = bar.end ? offset(bar.end) : bar.ends === "never" ? Infinity : Math.max(0, from);
    return { bar, from, to };
  });
  timed.sort((one, other) => one.from - other.from || other.to - one.to || 0);
  const placed = [];
  for (const each of timed) {
    const beside = placed.filter(({ from, to }) => from === each.from || each.from < to);
    const isFree = (bottom) => beside.every((other) => other.top <= bottom + 1e-9 || bottom + each.bar.amount <= other.bottom + 1e-9);
    const bottom = Math.min(...[0, ...beside.map(({ top }) => top)].filter(isFree));
    placed.push({ ...each, bottom, top: bottom + each.bar.amount });
  }
  return [placed.map(({ bar, bottom }) => [bar, bottom]), Math.max(whole, ...placed.map(({ top }) => top))];
}

function jobBar(bar, bottom, height, page) {
  const { job, state, start, end, ends, amount } = bar;
  const name = job ?? (state === "stopping" ? "Pods that have outlived their job" : `Work in ${ELSEWHERE}`);
  const label = `${name}: ${size(page.resource, amount)} ${noun(page.resource)}, ${state === "reserved" ? "reserved, " : ""}${times(bar, page)}`;
  const place = stretch(state === "reserved" ? start : page.since, state === "stopping" ? page.since : end, page);
  const props = {
    key: `${state} ${job}`,
    class: state !== "stopping" && isBeyond(end, page) && (ends === "unknown" ? "untold" : "open"),
    href: job && link("job", { job }),
    title: label,
    "aria-label": label,
    role: !job && "img",
    style: { ...place, bottom: percent(bottom, height), height: percent(amount, height) },
  };
  return h(`${job ? "a" : "span"}.use.${WORK[levelOf(bar)][0]}`, props, h("span", null, job ? named(job) : state !== "stopping" && ELSEWHERE, ends === "never" && h("em", null, " no limit")));
}
