// Why a job waits and when it will start, as `bayplan explain` tells it.

import { h } from "./dom.js";
import { jobLink } from "./parts.js";
import { atClock, clock, count, relative, span } from "./words.js";

const LAYERS = { queue: "Queue", quota: "Quota", nodes: "Nodes", numa: "NUMA" };
const MOST_VICTIMS = 3;

function line({ code, layer, message }) {
  const reserved = ["RoomHeld", "NodesReserved"].includes(code);
  return [h("span.tag", { class: reserved ? "held" : layer, title: code }, reserved ? "Reserved" : LAYERS[layer]), h("span", null, message)];
}

const unexplained = ({ verdict }) => (verdict === "fits" ? "It fits, and awaits its turn." : "It has yet to be tried.");

/** The reasons that decide, from the `first` on, and their remedies. Then, set apart, the other reasons. */
export function reasons({ reasons: all, deciding, remedies, verdict }, first = 0) {
  const part = (kind, title, items) => items.length > 0 && h(`div.${kind}`, null, title && h("h4", null, title), h("ul", null, items.map((each) => h("li", null, each))));
  const also = (reason) => line(verdict === "never" && !reason.lasting ? { ...reason, message: `${reason.message} (for the moment)` } : reason);
  return h(
    "div.reasons",
    null,
    !deciding && !first && h("p.dim", null, unexplained({ verdict })),
    part("deciding", "", all.slice(first, deciding).map(line)),
    part("remedies", verdict === "never" ? "To fix" : "To start sooner", remedies),
    part("also", "Also", all.slice(deciding).map(also)),
  );
}

/** The first reason, which opens to show the rest. */
export function why(item) {
  const more = item.deciding > 1 && [" ", h("span.dim.more", null, `+${count(item.deciding - 1)} more`)];
  const [tag, text] = item.deciding ? line(item.reasons[0]) : [null, h("span.dim", null, unexplained(item))];
  const unsaid = item.start && (item.start.evicts.length > 0 || item.start.when === "unknown"); // by `start`
  return h("details.why", null, h("summary", { "data-stop": true }, tag, h("span", null, text, more)), reasons(item, 1), unsaid && h("p.dim", null, item.start.message));
}

/** A name with no slash is a Reservation, or stands for work that the caller may not see. */
const names = (list) => list.map((name, index) => [index > 0 && " ", h("span.listed", null, name.includes("/") ? jobLink(name) : name, index < list.length - 1 && ",")]);

/** A job that is held or deactivated is not waiting for the cluster. */
export const waited = ({ state, waitSeconds }) => (state === "Pending" ? span(waitSeconds) : state.toLowerCase());

export function start({ start, startsAfter }, page) {
  if (startsAfter) return [`after ${clock(startsAfter, page)}`, h("small", null, "the forecast got no further")];
  if (!start) return h("span.dim", null, page.forecastTime ? "not forecast" : "working it out…");
  const { when, time, range, behind, evicts } = start;
  if (when === "never") return [h("span.tag.bad", null, "never"), h("small", null, "as things are set up")];
  if (when === "unknown") return [h("b", null, "unknown"), behind.length > 0 && h("small", null, "behind ", names(behind), " with no time limit")];
  const due = when === "now" || Date.parse(time) <= Date.parse(page.now);
  const unnamed = evicts.length - MOST_VICTIMS;
  return [
    h("b", null, !due ? relative(time, page.now) : behind.length ? "any moment" : "now"),
    !due && h("span.dim", null, range ? " estimated" : ` ${atClock(time, page)}`),
    range && h("small", null, `between ${clock(range.earliest, page)} and ${clock(range.latest, page)}`),
    behind.length > 0 && h("small", null, "behind ", names(behind)),
    evicts.length > 0 && h("small", null, "displacing ", names(evicts.slice(0, MOST_VICTIMS)), unnamed > 0 && ` and ${count(unnamed)} more`),
  ];
}
