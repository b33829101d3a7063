// GPU cards that are handed out one by one, each filled by the shares that pods hold of it.

import { h } from "./dom.js";
import { bar, jobLink } from "./parts.js";
import { count } from "./words.js";

const part = (share) => `${count(100 * share)}%`;

/**
 * For each card, [class, amount] of what fills it. The node's figures say how much is reserved or out of use, and how much a
 * device plugin has given out, but not on which cards; so those fill what is free, from the first card on.
 */
function fillings(cards, { used, held = 0, unusable = 0 }) {
  const sum = (some, amount) => some.reduce((total, card) => total + amount(card), 0);
  const broken = sum(cards, (card) => (card.usable ? 0 : 1 - card.used));
  const left = { used: used - sum(cards, (card) => card.used), held, off: unusable - broken };
  return cards.map((card) => {
    const shared = sum(card.holders, (holder) => holder.share); // of different capacities, so it can be more than is used
    const parts = shared ? card.holders.map(({ share }) => ["used", (share * card.used) / shared]) : [["used", card.used]];
    let free = 1 - card.used;
    for (const kind of card.usable ? Object.keys(left) : []) {
      const amount = Math.max(0, Math.min(free, left[kind]));
      parts.push([kind, amount]);
      left[kind] -= amount;
      free -= amount;
    }
    return [...parts, [card.usable ? "free" : "off", free]].filter(([, amount]) => amount > 0.0005);
  });
}

const label = (card) => `${card.name}: ${part(card.used)} in use${card.usable ? "" : ", out of use"}`;

export function cardPips(cards, stock) {
  const pip = (parts, index) => h("span", { title: label(cards[index]) }, parts.map(([kind, amount]) => h(`i.${kind}`, { style: { "flex-grow": 1000 * amount } })));
  return h("span.cards", { role: "img", "aria-label": cards.map(label).join("; ") }, fillings(cards, stock).map(pip));
}

export function cardList(cards, stock) {
  const entry = (parts, index) => {
    const { name, model, numa, used, usable, holders } = cards[index];
    const facts = [model, numa != null && `NUMA ${numa}`].filter(Boolean).join(" · ");
    return h(
      "li",
      { key: name },
      h("span.figures", null, h("span", null, name, " ", !usable && h("span.tag.bad", null, "out of use"), h("span.dim", null, facts)), part(used)),
      bar(1, parts, label(cards[index])),
      holders.map(({ job, share }) => h("small", null, `${part(share)} `, job ? jobLink(job) : "other pods")),
    );
  };
  return h("ul.card-list", null, fillings(cards, stock).map(entry));
}
