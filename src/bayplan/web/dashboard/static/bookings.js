// Reservation objects: nodes that are booked by date.

import { h } from "./dom.js";
import { link } from "./place.js";
import { plural, relative, secondsTo } from "./words.js";

export function booking({ start, end, queues, nodes }, now) {
  const purpose = queues.length ? `queue ${queues.join(", ")}` : "maintenance";
  const starts = secondsTo(start, now) > 0 ? `starts ${relative(start, now)}, ` : "";
  return `${plural(nodes, "node")} for ${purpose}, ${starts}ends ${relative(end, now)}`;
}

export function bookingList(items, now) {
  const entry = (item) => h("li", { key: item.name }, h("a", { href: link("map", { reservation: item.name }) }, item.name), `: ${booking(item, now)}`);
  return items.length > 0 && h("ul.holds.dated", { "aria-label": "Reservations by date" }, items.map(entry));
}
