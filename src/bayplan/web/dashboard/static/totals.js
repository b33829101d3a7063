// The cluster's totals: the GPUs of each model that a job could have now, and the load on the other resources.

import { h } from "./dom.js";
import { bar, legend } from "./parts.js";
import { link } from "./place.js";
import { count, isGpu, noun, plural, size } from "./words.js";

const MOST_RESOURCES = 2;
const PARTS = { used: "in use", held: "reserved", off: "out of use" };

function tile({ key, kind, title, figure, note, whole, amounts, say, footnote }) {
  const facts = Object.keys(PARTS).filter((part) => amounts[part] || part === "used").map((part) => [part, `${say(amounts[part])} ${PARTS[part]}`]);
  return h(
    "div.card.tile",
    { key, class: kind },
    h("dt", null, title),
    h(
      "dd",
      null,
      h("p", null, figure, " ", h("span.dim", null, note)),
      bar(whole, Object.entries(amounts), facts.map(([, text]) => text).join(", ")),
      legend(...facts),
      footnote && h("small", null, footnote),
    ),
  );
}

/** How the usable GPUs lie, where that limits what one pod can have. */
function spread(usable, mostOnOneNode, shares) {
  if (shares && !shares.wholeCards) return `No whole card; at most ${count(shares.largest)} of one`;
  const facts = [shares && plural(shares.wholeCards, "whole card"), mostOnOneNode < usable && `at most ${count(mostOnOneNode)} on one node`];
  return facts.filter(Boolean).join("; ").replace(/^a/, "A");
}

const modelTile = ({ model, gpus, freeGpus, availableGpus, reservedGpus, mostOnOneNode, shares }) =>
  tile({
    key: `model ${model}`,
    kind: "model",
    title: [h("a", { href: link("map", { model }) }, model), h("span.dim", null, " GPUs")],
    figure: h("b", { class: availableGpus > 0 && "usable" }, count(availableGpus)),
    note: `of ${count(gpus)} usable now`,
    whole: gpus,
    amounts: { used: gpus - freeGpus, held: reservedGpus, off: Math.round(1000 * (freeGpus - availableGpus - reservedGpus)) / 1000 },
    say: count,
    footnote: availableGpus > 0 && spread(availableGpus, mostOnOneNode, shares),
  });

function resourceTile([name, { size: whole, used, held = 0, unusable = 0 }]) {
  const say = (amount) => size(name, amount);
  const figure = h("b", null, say(Math.max(0, whole - used - held - unusable)));
  return tile({ key: name, title: noun(name), figure, note: `of ${say(whole)} usable now`, whole, amounts: { used, held, off: unusable }, say });
}

export function totals({ models, resources }) {
  const others = Object.entries(resources).filter(([name]) => !isGpu(name)).slice(0, MOST_RESOURCES);
  return h("dl.totals", null, models.map(modelTile), others.map(resourceTile));
}
