// One node: its resources, its NUMA nodes, and who is on it.

import { bookingList } from "./bookings.js";
import { cardList } from "./cards.js";
import { h } from "./dom.js";
import { bar, jobLink } from "./parts.js";
import { changed, here, link } from "./place.js";
import { byScarcity, clock, count, isGpu, noun, plural, relative, requests, size } from "./words.js";

const MOST_PIPS = 16;
const CAUSES = { BadCards: "Bad cards", NotReady: "Not ready", Taint: "Tainted", NoFlavor: "No flavor", NodesReserved: "Reserved", ReservedLater: "Reserved later", RoomHeld: "Reserved" };
const COLOURS = { NoFlavor: "", NodesReserved: "quota", ReservedLater: "quota", RoomHeld: "held", Stranded: "held" };

/** A reason code of `bayplan nodes`, in words. */
export const cause = (code) => CAUSES[code] ?? code;
export const causeTag = (code) => h("span.tag", { class: COLOURS[code] ?? "bad" }, cause(code));

/** Its message, with times as the page spells them, unless the tag says as much. */
export const detail = ({ code, message }, page) =>
  !["NotReady", "Cordoned"].includes(code) && message?.replace(/\d{4}-\d\d-\d\dT[\d:]{8}Z/g, (time) => clock(time, page));

/** A mark for each device where they can be counted at a glance, and otherwise a bar. */
export function units(resource, { size: whole, used, held = 0, unusable = 0 }) {
  const label = `${size(resource, used)} of ${size(resource, whole)} ${noun(resource)} in use`;
  if (!resource.includes("/") || !whole || whole > MOST_PIPS || used % 1) return bar(whole, [["used", used], ["held", held], ["off", unusable]], label);
  const state = (index) => (index < used ? "used" : index < used + held ? "held" : index < whole - unusable ? "free" : "off");
  const pip = (_, index) => h("i", { key: index, class: state(index) });
  return h("span.pips", { role: "img", "aria-label": label }, Array.from({ length: whole }, pip));
}

/** How many of one DRA driver's devices are claimed. */
export function driverLine({ driver, ...stock }) {
  const figures = h("small.figures", null, h("span", null, driver), h("span", null, `${count(stock.used)}/${count(stock.size)}`));
  return h("span.devices", { key: driver }, figures, units(`${driver}/devices`, stock));
}

export function nodePanel(node) {
  const close = h("a.chip", { href: changed({ node: "", offset: here().params.offset }), "aria-label": "Close" }, "✕");
  if (node.failure) return h("aside.card", null, h("h2", null, "Node", close), h("p", null, node.failure));
  const gpus = Object.entries(node.resources).find(([name]) => isGpu(name))?.[1] ?? { used: 0 };
  const zone = ({ id, resources }) => h("div.numa", null, h("h4", null, `NUMA node ${id}`), stocks(resources));
  return h(
    "aside.card",
    { "aria-label": `Node ${node.name}` },
    h("h2", null, node.name, close),
    h("p.dim", null, [...new Set([node.domain.join(" / "), node.model])].filter(Boolean).join(" · ")),
    node.reasons.map((reason) => h("p.cause", null, causeTag(reason.code), detail(reason, node))),
    node.taints.map((taint) => h("span.tag", { title: "Taint" }, taint)),
    bookingList(node.reservations, node.now),
    stocks(node.resources),
    node.cards.length > 0 && [h("h3", null, "Cards"), cardList(node.cards, gpus)],
    node.devices.length > 0 && [h("h3", null, "Other devices"), node.devices.map((each) => h("div.driver", { key: each.driver }, driverLine(each), cardList(each.claimed, { used: 0 })))],
    h("h3", null, "On this node"),
    node.occupants.length ? h("ul.occupants", null, node.occupants.map((each) => occupant(each, node))) : h("p.dim", null, "Nothing."),
    h("h3", null, "NUMA nodes", node.policy && h("span.dim", null, ` · policy ${node.policy}`)),
    node.numa.length ? node.numa.map(zone) : h("p.dim", null, "This node has no NUMA report."),
  );
}

function stocks(resources) {
  const line = (name) => {
    const { used, size: whole } = resources[name];
    const figures = h("span.number", null, size(name, used), h("span.dim", null, ` / ${size(name, whole)}`));
    return [h("span", { class: noun(name).length > 8 && "long" }, noun(name)), units(name, resources[name]), figures];
  };
  return h("div.stocks", null, Object.keys(resources).sort(byScarcity).map(line));
}

function occupant({ job, state, pods, requests: asked, numa, until }, node) {
  const when = until && (state === "held" ? `ready ${relative(until, node.now)}` : `time limit ${relative(until, node.now)}`);
  const facts = [plural(pods, "pod"), numa && `NUMA ${numa.join(", ")}`, when];
  return h(
    "li",
    null,
    h("span.tag", { class: state }, state === "held" ? "reserved" : state),
    job ? jobLink(job) : "other pods",
    h("small", null, requests(asked)),
    h("small", null, facts.filter(Boolean).join(" · "), job && [" · ", h("a", { href: link("map", { job, node: node.name }) }, "all its nodes")]),
  );
}
