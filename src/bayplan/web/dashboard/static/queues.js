// The trees of queues, with usage, borrowing and shares.

import { h } from "./dom.js";
import { bar, empty, legend, pager, search, table } from "./parts.js";
import { link } from "./place.js";
import { byScarcity, count, noun, quantity, requests, size } from "./words.js";

const PAGE = 200;
const folded = new Set();
const identity = (row) => `${row.kind} ${row.namespace}/${row.name}`;

export const queues = {
  title: "Queues",
  asks: ({ search, offset }) => ({ page: ["queues", { search, offset, limit: PAGE }] }),
  paging: ({ page }) => [page.total, PAGE],
  draw({ page }, params, redraw) {
    const names = page.items.flatMap((row) => row.resources.map((each) => each.resource));
    const resources = [...new Set(names)].sort(byScarcity);
    const headings = ["Queue", ["Waiting", "number"], ["Running", "number"], ["Share", "number"], "Flavor"];
    const rows = [...unfolded(page.items)].map(([row, parent]) => queueRows(row, parent, resources, redraw));
    return [
      h(
        "div.tools",
        null,
        search(params, "Search queues"),
        legend(["used", "Own quota in use"], ["borrowed", "Borrowed"], ["lent", "Lent to others"], ["free", "Unused quota"]),
        pager(params, page.total, PAGE),
      ),
      rows.length ? table("queues", [...headings, ...resources.map(noun)], rows) : empty(params.search?.trim() ? "No queue matches." : "No queues to show."),
      page.unqueued.length > 0 &&
        table("unqueued", ["Outside any queue", ["Pods", "number"], "Requests"], h("tbody", null, page.unqueued.map(unqueuedRow))),
    ];
  },
};

function unqueuedRow(row) {
  const amounts = Object.fromEntries(Object.entries(row.requests).map(([name, text]) => [name, quantity(text)]));
  return h(
    "tr",
    { key: row.namespace },
    h("th", { scope: "row" }, row.namespace),
    h("td.number", null, count(row.pods)),
    h("td", null, requests(amounts)),
  );
}

function* unfolded(rows) {
  let hiddenBelow = Infinity;
  for (const [index, row] of rows.entries()) {
    if (row.depth > hiddenBelow) continue;
    hiddenBelow = folded.has(identity(row)) ? row.depth : Infinity;
    yield [row, rows[index + 1]?.depth > row.depth];
  }
}

function queueRows(row, parent, resources, redraw) {
  const matters = (each) => each.quota !== "0" || each.used !== "0" || !each.flavor;
  const flavors = [...new Set(row.resources.filter(matters).map((each) => each.flavor))];
  const rowspan = Math.max(1, flavors.length);
  const checking = row.reserving - row.admitted;
  const lead = [
    h("th", { scope: "row", rowspan }, title(row, parent, redraw)),
    h("td.number", { rowspan, "data-label": "Waiting", class: row.pending ? "waits" : "dim" }, count(row.pending)),
    h(
      "td.number",
      { rowspan, "data-label": "Running", class: !row.admitted && "dim" },
      count(row.admitted),
      checking > 0 && h("small", null, `${count(checking)} in checks`),
    ),
    h("td.number", { rowspan, "data-label": "Share", title: "What it borrows, as a part of what could be lent, by weight" }, share(row)),
  ];
  const lines = (flavors.length ? flavors : [null]).map((flavor, index) => {
    const find = (resource) => row.resources.find((each) => each.flavor === flavor && each.resource === resource);
    const cells = resources.map((resource) => h("td.quota", { "data-label": noun(resource) }, allowance(find(resource))));
    return h("tr", null, !index && lead, h("td.flavor", null, flavor), cells);
  });
  return h("tbody", { key: identity(row), class: row.kind, style: { "--depth": row.depth } }, lines);
}

function title(row, parent, redraw) {
  const key = identity(row);
  const onclick = () => {
    if (!folded.delete(key)) folded.add(key);
    redraw();
  };
  // A front end's queue may be named by its path, and only the root says whose tree it is.
  const byPath = !["Cohort", "ClusterQueue", "LocalQueue"].includes(row.kind);
  const name = byPath && row.name.startsWith(`${row.parent}.`) ? row.name.slice(row.parent.length + 1) : row.name;
  const text = [row.namespace && h("span.dim", null, `${row.namespace}/`), name];
  const isLeaf = row.kind === "ClusterQueue" || (byPath && !parent);
  const target = row.namespace ? { localQueue: `${row.namespace}/${row.name}` } : isLeaf && { queue: row.name };
  const fold = { "aria-expanded": String(!folded.has(key)), "aria-label": `Queues under ${row.name}`, onclick };
  return h(
    "div.branch",
    null,
    parent ? h("button.fold", { ...fold, "data-stop": !target }) : h("span.fold"),
    h(
      "div",
      null,
      target ? h("a", { href: link("waiting", target), "data-stop": true }, text) : h("span", null, text),
      h("span.kind", null, byPath ? !row.depth && row.kind.replace(/Queue$/, "") : row.kind),
      !row.active && [h("span.tag.bad", null, "inactive"), h("small", null, row.message)],
    ),
  );
}

function share({ weightedShare }) {
  if (weightedShare == null) return null;
  return h("span", { class: !weightedShare && "dim" }, weightedShare > 9e18 ? "∞" : `${count(weightedShare / 10)}%`);
}

function allowance(each) {
  if (!each) return null;
  const [quota, used, borrowed, lent, own] = [each.quota, each.used, each.borrowed, each.lent ?? "0", each.lentWithin ?? "0"].map(quantity);
  const say = (amount) => size(each.resource, amount);
  const limit = (verb, text) => text != null && `may ${verb} ${say(quantity(text))}`;
  const facts = [`${say(used)} used of ${say(quota)}`, borrowed && `${say(borrowed)} borrowed`, lent && `${say(lent)} lent`];
  const label = [...facts, limit("borrow", each.borrowingLimit), limit("lend", each.lendingLimit)].filter(Boolean);
  const most = !each.flavor && each.borrowingLimit != null && quota + quantity(each.borrowingLimit);
  if (!each.flavor && !quota) {
    // A front end's queue with no guarantee has nothing to be above.
    return [say(used), most !== false && [h("span.dim", null, `, max ${say(most)}`), bar(most, [["used", used]], `${say(used)} used of at most ${say(most)}`)]];
  }
  return [
    h(
      "span.figures",
      null,
      h("span", null, say(used), " ", h("span.dim", null, `/ ${say(quota)}`, most !== false && `, max ${say(most)}`)),
      borrowed > 0 && h("span.over", null, `${say(borrowed)} borrowed`),
      lent > 0 && h("span.lent", null, `${say(lent)} lent`),
    ),
    bar(Math.max(quota, used), [["used", used - borrowed], ["borrowed", borrowed], ["lent", lent]], label.join(", ")),
    own > 0 && h("small.lent", null, `lends ${say(own)} of its own to its queues`),
  ];
}
