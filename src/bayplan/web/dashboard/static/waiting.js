// Who waits, in order, each with its reasons and forecast.

import { h } from "./dom.js";
import { choice, empty, filter, jobLink, pager, queueChoice, search, table } from "./parts.js";
import { changed } from "./place.js";
import { start, waited, why } from "./why.js";
import { count, plural, requests, span } from "./words.js";

const PAGE = 50;
const ORDERS = [["", "By place"], ["wait", "Longest wait"]];
const ordinals = new Intl.PluralRules("en", { type: "ordinal" });
const ordinal = (number) => count(number) + ({ one: "st", two: "nd", few: "rd" }[ordinals.select(number)] ?? "th");

export const waiting = {
  title: "Waiting",
  asks: ({ queue, localQueue, job, order, search, offset }) => ({ page: ["waiting", { queue, localQueue, job, order, search, offset, limit: PAGE }] }),
  unfinished: ({ page }) => !page.forecastTime,
  paging: ({ page }) => [page.total, PAGE],
  draw({ page }, params) {
    const headings = ["Job", "Queue", "Asks for", ["Waited", "number"], "Why it waits", "Start"];
    const rows = h("tbody", null, page.items.map((item) => row(item, page)));
    const filtered = params.search?.trim() || params.queue || params.localQueue || params.job;
    return [
      h(
        "div.tools",
        null,
        search(params, "Search jobs"),
        queueChoice(params, page.queues),
        choice("Order", "order", params.order ?? "", ORDERS),
        filter(params, "localQueue", "LocalQueue"),
        filter(params, "job", "Job"),
        pager(params, page.total, PAGE),
      ),
      page.inactive > 0 && h("p.dim", null, `${count(page.total - page.inactive)} waiting, and ${count(page.inactive)} deactivated.`),
      page.items.length ? table("waiting", headings, rows) : empty(filtered ? "No waiting job matches." : "Nothing waits."),
      page.items.length > 0 && h("small", null, "Forecasts assume that nothing more arrives, and that every job uses its whole time limit. Jobs with none are estimated from recent runs."),
    ];
  },
};

function row(item, page) {
  const name = `${item.namespace}/${item.name}`;
  const [scarcest, ...others] = requests(item.requests).split(" · ");
  const limit = item.timeLimitSeconds == null ? "no time limit" : `up to ${span(item.timeLimitSeconds)}`;
  return h(
    "tr",
    { key: `${item.kind} ${name}` },
    h("th", { scope: "row" }, jobLink(name, item.kind), h("small", null, item.kind, item.priority !== 0 && `, priority ${count(item.priority)}`)),
    h("td.queue", null, queue(item)),
    h("td.asks", null, [scarcest, plural(item.pods, "pod")].filter(Boolean).join(", "), h("small", null, others.map((each) => [h("span.listed", null, `${each} ·`), " "]), h("span.listed", null, limit))),
    h("td.number.waited", { "data-label": item.state === "Pending" && "Waited" }, waited(item)),
    h("td.reason", null, why(item)),
    h("td.start", { "data-label": "Start" }, start(item, page)),
  );
}

function queue({ queue, localQueue, namespace, position }) {
  const place = position != null && h("b", null, ordinal(position + 1));
  const local = localQueue && h("a", { href: changed({ queue: "", localQueue: `${namespace}/${localQueue}` }) }, localQueue);
  return [queue ? [place, place && " in ", queue] : h("span.dim", null, "none"), local && h("small", null, "LocalQueue ", local)];
}
