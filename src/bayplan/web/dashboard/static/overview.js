// The first view: what is usable now, who has waited longest and why, and what is out of use.

import { bookingList } from "./bookings.js";
import { h } from "./dom.js";
import { causeTag, detail } from "./node.js";
import { jobLink } from "./parts.js";
import { link } from "./place.js";
import { totals } from "./totals.js";
import { start, waited, why } from "./why.js";
import { count, plural, requests } from "./words.js";

const LONGEST = 5;

export const overview = {
  title: "Overview",
  asks: () => ({ page: ["waiting", { order: "wait", limit: LONGEST }] }),
  unfinished: ({ page }) => !page.forecastTime,
  draw({ summary, page }) {
    const jobs = [`${count(summary.running)} running, `, h("a", { href: link("waiting", { order: "wait" }) }, `${count(page.total - page.inactive)} waiting`)];
    const all = h("a", { href: link("map") }, plural(summary.nodes, "node"));
    return [
      totals(summary),
      h(
        "div.panels",
        null,
        panel("Waiting longest", jobs, page.items.filter((item) => item.state !== "Inactive").map((item) => waiter(item, page)), "Nothing waits."),
        h(
          "div.stack",
          null,
          panel("Out of use", [all, " in all"], summary.outOfUse.map((each) => outage(each, summary)), summary.nodes ? "Nothing is out of use." : "There are no nodes."),
          summary.reservations.length > 0 && h("section.card.panel", null, h("h2", null, "Reservations"), bookingList(summary.reservations, summary.now)),
        ),
      ),
    ];
  },
};

function panel(title, note, items, otherwise) {
  const body = items.length ? h("ul.entries", null, items) : h("p.empty", null, otherwise);
  return h("section.card.panel", { key: title, "aria-label": title }, h("h2", null, title, h("span.dim", null, note)), body);
}

function waiter(item, page) {
  const name = `${item.namespace}/${item.name}`;
  const facts = [item.queue && `queue ${item.queue}`, requests(item.requests)];
  return h(
    "li.waiter",
    { key: `${item.kind} ${name}` },
    h("b.waited", null, waited(item)),
    h("div.who", null, jobLink(name, item.kind), h("small", null, facts.filter(Boolean).join(" · "))),
    h("div.start", null, start(item, page)),
    why(item),
  );
}

function outage({ code, message, nodes, gpus, names }, page) {
  const text = detail({ code, message }, page);
  const name = (node) => h("li", { key: node }, h("a", { href: link("map", { reason: code, node }) }, node));
  return h(
    "li.outage",
    { key: `${code} ${message}` },
    h("p", null, causeTag(code), h("a", { href: link("map", { reason: code }), "data-stop": true }, plural(nodes, "node")), gpus > 0 && h("b", null, plural(gpus, "idle GPU"))),
    text && h("p.dim", null, text),
    h("ul.names", null, names.map(name), nodes > names.length && h("li.dim", null, `and ${count(nodes - names.length)} more`)),
  );
}
