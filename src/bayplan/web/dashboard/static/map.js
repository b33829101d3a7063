// The cluster, from racks down to NUMA nodes and GPUs. Many nodes are drawn as squares, and a few as machines.

import { bookingList } from "./bookings.js";
import { h } from "./dom.js";
import { nodePanel, units } from "./node.js";
import { ELSEWHERE, choice, empty, legend, pager, search } from "./parts.js";
import { changed, link } from "./place.js";
import { count, noun, percent, plural, relative, size } from "./words.js";

const PAGE = 10000;
const MOST_MACHINES = 128; // as many as the API gives NUMA nodes for

export const map = {
  title: "Map",
  asks: ({ resource, domain, job, reservation, search, offset, node }) => ({
    page: ["nodes", { resource, domain, job, reservation, search, offset, limit: PAGE }],
    ...(node && { node: ["node", { name: node }] }),
  }),
  draw({ page, node }, params) {
    const close = page.domains.reduce((sum, domain) => sum + domain.nodes.length, 0) <= MOST_MACHINES;
    const filter = (name, text) =>
      params[name] && h("a.chip", { key: name, href: changed({ [name]: "" }), title: "Clear" }, `${text} ${params[name]} ✕`);
    const blocks = [...Map.groupBy(page.domains, (domain) => domain.path.slice(0, -1).join("/"))];
    return [
      h(
        "div.tools",
        null,
        search(params, "Search nodes, racks"),
        choice("Show", "resource", page.resource, page.resources.map((name) => [name, noun(name)])),
        filter("domain", "In"),
        filter("job", "Nodes of"),
        filter("reservation", "Reservation"),
        legend(["used", "In use"], ["held", "Free, and reserved"], ["free", "Free"], ["promised", "Reserved for a job"], ["booked", "Reserved by date"], ["off", "Cordoned"]),
        pager(params, page.total, PAGE),
      ),
      bookingList(page.reservations, page.now),
      page.holds.length > 0 && h("ul.holds", { "aria-label": "Reservations" }, page.holds.map((each) => reservation(each, page))),
      h(
        "div.split",
        null,
        h("div.floor", null, blocks.map((each) => block(each, page, params, close)), !page.total && empty("No nodes to show.")),
        node && nodePanel(node),
      ),
    ];
  },
};

function reservation({ job, nodes, start }, page) {
  const name = job ? h("a", { href: link("map", { job }) }, job) : `work in ${ELSEWHERE}`;
  return h("li", null, `${plural(nodes, "node")} reserved for `, name, `, ready ${relative(start, page.now)}`);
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
  const sum = (part) => size(resource, nodes.reduce((total, node) => total + node[part], 0));
  return `${sum("used")} / ${sum("size")} ${noun(resource)}`;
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
  const label = `${node.name}: ${[...facts, node.reservation && `in Reservation ${node.reservation}`, node.cordoned && "cordoned"].filter(Boolean).join(", ")}`;
  const marks = [node.promised && "promised", node.reservation && "booked", node.cordoned && "off", !node.size && "lacks"];
  return {
    key: node.name,
    href: link("map", { ...params, node: node.name }),
    class: marks.filter(Boolean).join(" "),
    title: label,
    "aria-label": label,
    "aria-current": params.node === node.name && "true",
  };
}

function square(node, resource, params, stop) {
  const style = { "--used": percent(node.used, node.size), "--held": percent(node.used + (node.held ?? 0), node.size) };
  return h("a.square", { ...opener(node, resource, params), style, tabindex: -1, "data-stop": stop });
}

function machine(node, resource, params) {
  const zones = (node.numa ?? []).filter((zone) => zone.resources[resource]);
  let held = node.held ?? 0; // which NUMA node the reserving job will get is not settled, so the first free ones are marked
  const zone = ({ id, resources: { [resource]: stock } }) => {
    const here = Math.min(held, stock.size - stock.used);
    held -= here;
    return h("span.zone", null, units(resource, { ...stock, held: here }), h("small", null, `NUMA ${id}`));
  };
  const aligned = zones.length > 0 && zones.reduce((sum, each) => sum + each.resources[resource].used, 0) >= node.used;
  return h(
    "a.machine",
    { ...opener(node, resource, params), "data-stop": true },
    h("span.figures", null, h("b", null, node.name), h("span.dim", null, `${size(resource, node.used)}/${size(resource, node.size)}`)),
    h("span.zones", null, aligned ? zones.map(zone) : h("span.zone", null, units(resource, node))),
  );
}
