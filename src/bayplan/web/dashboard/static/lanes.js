// A row of a chart against time: words on the left or above, and a track with its bars.

import { booking } from "./bookings.js";
import { isBeyond, stretch } from "./chart.js";
import { h } from "./dom.js";
import { link } from "./place.js";
import { clock, secondsTo } from "./words.js";

/** With an `href` the whole row is a link, which the keyboard reaches. A line breaks between `facts` if it can. */
export function lane(props, name, facts, ...track) {
  const parts = facts.filter(Boolean).map((fact, index, all) => [h("span", null, fact, index + 1 < all.length && " ·"), " "]);
  const text = h("span.about", null, h("span.name", null, name), " ", h("small", null, parts));
  return h(props.href ? "a.lane" : "div.lane", { ...props, "data-stop": Boolean(props.href) }, text, h("div.track", null, track));
}

/** A bar that fades out if it goes on past the window. One that is wholly outside is an arrow at its edge. */
export function piece(kind, from, to, page) {
  if (isBeyond(from, page)) return h("span.later", null, `${clock(from, page)} →`);
  if (to && secondsTo(to, page.since) < 0) return kind !== "waited" && h("span.sooner", null, `← ${clock(from, page)}`);
  return h(`i.${kind}`, { class: isBeyond(to, page) && "open", style: stretch(from, to, page) });
}

export const bookingKind = ({ queues }) => (queues.length ? "for-queue" : "maintenance");

export function bookingLane(item, page) {
  const facts = booking(item, page.now);
  const props = { key: `reservation ${item.name}`, href: link("map", { reservation: item.name }), "aria-label": `${item.name}: ${facts}` };
  return lane(props, item.name, [facts], piece(bookingKind(item), item.start, item.end, page));
}

export const heading = (title, note) => h("h3", { key: title }, title, note && h("span.dim", null, ` · ${note}`));
