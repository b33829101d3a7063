// Who waits, in order, each with its reason and forecast.

import { h } from "./dom.js";
import { empty, jobName, pager, queueChoice, search, table } from "./parts.js";
import { clock, count, plural, relative, requests, span } from "./words.js";

const PAGE = 50;
const LAYERS = { queue: "Queue", quota: "Quota", nodes: "Nodes", numa: "NUMA" };

export const waiting = {
  title: "Waiting",
  asks: ({ queue, search, offset }) => ({ page: ["waiting", { queue, search, offset, limit: PAGE }] }),
  unfinished: ({ page }) => !page.forecastTime,
  draw({ page }, params) {
    const headings = [["Place", "number"], "Queue", "Job", "Asks for", ["Waited", "number"], "Why it waits", "Start"];
    const rows = h("tbody", null, page.items.map((item) => row(item, page)));
    const filtered = params.search || params.queue || params.offset;
    return [
      h(
        "div.tools",
        null,
        search(params, "Search jobs"),
        queueChoice(params, page.queues),
        h("span.dim", null, "Forecasts assume that nothing more arrives, and that every job uses its whole time limit. Jobs with none are estimated from recent runs."),
        pager(params, page.total, PAGE),
      ),
      page.items.length ? table("waiting", headings, rows) : empty(filtered ? "No waiting job matches." : "Nothing waits."),
    ];
  },
};

function row(item, page) {
  const limit = item.timeLimitSeconds == null ? "no time limit" : `up to ${span(item.timeLimitSeconds)}`;
  return h(
    "tr",
    { key: `${item.kind} ${item.namespace}/${item.name}` },
    h("td.number.place", null, item.position == null ? "–" : count(item.position + 1)),
    h("td", null, item.queue ?? h("span.dim", null, "none")),
    h(
      "th",
      { scope: "row" },
      jobName(item.namespace, item.name),
      h("small", null, item.kind, item.priority !== 0 && `, priority ${count(item.priority)}`),
    ),
    h("td.asks", null, requests(item.requests), h("small", null, `${plural(item.pods, "pod")}, ${limit}`)),
    h("td.number", null, span(item.waitSeconds)),
    h("td.why", null, why(item)),
    h("td.start", null, start(item, page)),
  );
}

function why({ reasons: [first, ...others], verdict }) {
  const tag = ({ code, layer }) => (["RoomHeld", "NodesReserved"].includes(code) ? h("span.tag.held", null, "Reserved") : h("span.tag", { class: layer }, LAYERS[layer]));
  const line = (reason) => [tag(reason), reason.message];
  if (!first) {
    const text = verdict === "fits" ? "It fits, and awaits its turn." : "It has yet to be tried.";
    return h("span.dim", { tabindex: -1, "data-stop": true }, text);
  }
  return h(
    "details",
    null,
    h("summary", { "data-stop": true }, line(first)),
    first.remedy && h("p", null, h("span.tag.good", null, verdict === "never" ? "To fix" : "Sooner"), first.remedy),
    others.map((reason) => h("p.dim", null, line(reason))),
    h("p.dim", null, `Reason code: ${first.code}`),
  );
}

function start({ start, startsAfter }, page) {
  if (startsAfter) return [`after ${clock(startsAfter, page)}`, h("small", null, "the forecast got no further")];
  if (!start) return h("span.dim", null, page.forecastTime ? "not forecast" : "working it out…");
  if (start.when === "never") return [h("span.tag.bad", null, "never"), h("small", null, "as things are set up")];
  if (start.when === "unknown") return [h("b", null, "unknown"), start.behind.length > 0 && h("small", null, `no time limit: ${start.behind.join(", ")}`)];
  const [next, ...earlier] = start.behind;
  return [
    h("b", null, start.when === "now" ? "now" : relative(start.time, page.now)),
    start.when === "at" && h("span.dim", null, ` at ${clock(start.time, page)}`),
    start.range && h("span.dim", null, " estimated"),
    start.range && h("small", null, `between ${clock(start.range.earliest, page)} and ${clock(start.range.latest, page)}`),
    next && h("small", { title: start.message }, `behind ${next}`, earlier.length > 0 && " and others"),
    start.evicts.length > 0 && h("small", null, `by evicting ${start.evicts.slice(0, 3).join(", ")}`, start.evicts[3] && " and others"),
  ];
}
