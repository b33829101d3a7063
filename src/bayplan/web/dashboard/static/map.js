// The cluster, from racks down to NUMA nodes and GPUs. Many nodes are drawn as squares, and a few as machines.

import { bookingList } from "./bookings.js";
import { cardPips } from "./cards.js";
import { h } from "./dom.js";
import { cause, causeTag, driverLine, nodePanel, units } from "./node.js";
import { ELSEWHERE, choice, empty, filter, jobLink, legend, pager, search } from "./parts.js";
import { changed, link } from "./place.js";
import { totals } from "./totals.js";
import { count, isGpu, noun, percent, plural, relative, size } from "./words.js";

const PAGE = 10000;
const MOST_MACHINES = 128; // as many as the API gives NUMA nodes for
const MOST_HOLDS = 6;
const FILTERS = { domain: "In", job: "Nodes of", reservation: "Reservation", model: "Model", reason: "Reason" };

export const map = {
  title: "Map",
  asks: ({ resource, domain, job, reservation, model, reason, search, offset, node }) => ({
    page: ["nodes", { resource, domain, job, reservation, model, reason, search, offset, limit: PAGE }],
    ...(node && { node: ["node", { name: node }] }),
  }),
  paging: ({ page }) => [page.total, PAGE],
  draw({ summary, page, node }, params) {
    const close = page.domains.reduce((sum, domain) => sum + domain.nodes.length, 0) <= MOST_MACHINES;
    const blocks = [...Map.groupBy(page.domains, (domain) => domain.path.slice(0, -1).join("/"))];
    return [
      totals(summary),
      h(
        "div.tools",
        null,
        search(params, "Search nodes, racks"),
        choice("Show", "resource", page.resource, page.resources.map((name) => [name, noun(name)])),
        Object.entries(FILTERS).map(([name, text]) => filter(params, name, text)),
        legend(["used", "In use"], ["held", "Free, and reserved"], ["free", "Free"], ["promised", "Reserved for a job"], ["by-date", "Reserved by date"], ["off", "Out of use"]),
        pager(params, page.total, PAGE),
      ),
      bookingList(page.reservations, page.now),
      holds(page),
      h(
        "div.split",
        null,
        h("div.floor", null, blocks.map((each) => block(each, page, params, close)), !page.total && empty(summary.nodes ? "No node matches." : "There are no nodes.")),
        node && nodePanel(node),
      ),
    ];
  },
};

function holds({ holds: all, now }) {
  const entry = ({ job, nodes, start }) => {
    const which = job ? h("a", { href: link("map", { job }) }, plural(nodes, "node")) : plural(nodes, "node");
    return h("li", null, which, " reserved for ", job ? jobLink(job) : `work in ${ELSEWHERE}`, `, ready ${relative(start, now)}`);
  };
  const list = all.length > 0 && h("ul.holds", { "aria-label": "Reservations" }, all.map(entry));
  return all.length > MOST_HOLDS ? h("details.all-holds", null, h("summary", null, `Nodes are reserved for ${count(all.length)} waiting jobs`), list) : list;
}

function block([path, domains], page, params, close) {
  const nodes = domains.flatMap((domain) => domain.nodes);
  const name = h("a", { href: changed({ domain: path }) }, path);
  return h(
    "section.block",
    { key: path },
    path && h("h2", null, name, h("span.dim", null, `${plural(nodes.length, "node")} · ${load(nodes, page.resource)}`)),
    h("div.racks", { class: close ? "close" : "far" }, domains.map((domain) => rack(domain, page, params, close))),
  );
}

function load(nodes, resource) {
  const sum = (part) => nodes.reduce((total, node) => total + (node[part] ?? 0), 0);
  const [used, whole, unusable] = ["used", "size", "unusable"].map((part) => size(resource, sum(part)));
  return `${used} of ${whole} ${noun(resource)} in use${sum("unusable") ? `, ${unusable} out of use` : ""}`;
}

function rack({ path, nodes }, page, params, close) {
  const name = path.at(-1) ?? "Nodes";
  const wide = nodes.length > MOST_MACHINES;
  const href = changed({ domain: path.join("/") });
  const stops = close || wide; // a rack that opens as machines is one stop for the keys
  const draw = (node) => (close ? machine : square)(node, page.resource, params, stops);
  const used = nodes.reduce((sum, node) => sum + node.used, 0) / nodes.reduce((sum, node) => sum + node.size, 0);
  return h(
    "section.card.rack",
    { key: name, class: wide && "wide" },
    h(
      "h3",
      null,
      path.length ? h("a", { href, "data-stop": !stops }, name) : name,
      h("span.dim", null, stops ? load(nodes, page.resource) : `${count(Math.round(100 * used) || 0)}%`),
    ),
    h("div.nodes", null, nodes.map(draw)),
  );
}

function opener(node, resource, params) {
  const say = (amount) => size(resource, amount);
  const facts = [`${say(node.used)} of ${say(node.size)} ${noun(resource)} in use`, node.held && `${say(node.held)} reserved`];
  const label = `${node.name}: ${[...facts, node.reservation && `in Reservation ${node.reservation}`, node.reason && cause(node.reason).toLowerCase()].filter(Boolean).join(", ")}`;
  const marks = [node.promised && "promised", node.reservation && "booked", node.closed && "off", !node.size && "lacks"];
  return {
    key: node.name,
    href: link("map", { ...params, node: node.name }),
    class: marks.filter(Boolean).join(" "),
    onclick: (event) => event.currentTarget.scrollIntoView({ block: "nearest" }), // clear of the panel, on a phone
    title: label,
    "aria-label": label,
    "aria-current": params.node === node.name && "true",
  };
}

function square(node, resource, params, stop) {
  const style = { "--used": percent(node.used, node.size), "--held": percent(node.used + (node.held ?? 0), node.size), "--free": percent(node.size - (node.unusable ?? 0), node.size) };
  return h("a.square", { ...opener(node, resource, params), style, tabindex: -1, "data-stop": stop });
}

function machine(node, resource, params) {
  const zones = (node.numa ?? []).filter((zone) => zone.resources[resource]);
  const left = { held: node.held ?? 0, unusable: node.unusable ?? 0 }; // these belong to no NUMA node, so the first free ones are marked
  const zone = ({ id, resources: { [resource]: stock } }) => {
    const held = Math.min(left.held, stock.size - stock.used);
    const unusable = Math.min(left.unusable, stock.size - stock.used - held);
    left.held -= held;
    left.unusable -= unusable;
    return h("span.zone", null, units(resource, { ...stock, held, unusable }), h("small", null, `NUMA ${id}`));
  };
  const aligned = zones.length > 0 && zones.reduce((sum, each) => sum + each.resources[resource].used, 0) >= node.used;
  return h(
    "a.machine",
    { ...opener(node, resource, params), "data-stop": true },
    h("span.figures", null, h("b", null, node.name), h("span.dim", null, `${size(resource, node.used)}/${size(resource, node.size)}`)),
    node.cards && node.size && isGpu(resource) ? cardPips(node.cards, node) : h("span.zones", null, aligned ? zones.map(zone) : h("span.zone", null, units(resource, node))),
    node.devices?.map(driverLine),
    node.reason && causeTag(node.reason),
  );
}
