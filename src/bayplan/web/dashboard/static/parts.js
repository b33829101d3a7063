// What the views share.

import { h } from "./dom.js";
import { changed, go, link } from "./place.js";
import { count, percent } from "./words.js";

export const ELSEWHERE = "another namespace";

/** Segments are [class, amount], laid end to end. */
export function bar(whole, segments, label) {
  const parts = segments.map(([kind, amount]) => h(`i.${kind}`, { style: { width: percent(amount, whole) } }));
  return h("span.bar", { role: "img", "aria-label": label, title: label }, parts);
}

export const legend = (...entries) =>
  h("ul.legend", null, entries.map(([kind, text]) => h("li", null, h(`i.${kind}`), text)));

export function search(params, placeholder) {
  const oninput = (event) => {
    history.replaceState(null, "", changed({ search: event.target.value }));
    dispatchEvent(new Event("hashchange"));
  };
  const value = params.search ?? "";
  return h("input", { id: "search", type: "search", maxlength: 200, "aria-label": placeholder, placeholder, value, oninput });
}

/** Options are [value, text]. */
export function choice(label, name, value, options) {
  const known = options.some(([each]) => each === value) ? options : [...options, [value, value]];
  const onchange = (event) => go({ [name]: event.target.value });
  const items = known.map(([each, text]) => h("option", { key: each, value: each }, text));
  return h("label", { key: name }, label, h("select", { value, onchange }, items));
}

/** A filter that a link has set, with the means to clear it. */
export const filter = (params, name, text) =>
  params[name] && h("a.chip", { key: name, href: changed({ [name]: "" }), title: "Clear" }, `${text} ${params[name]} ✕`);

export const queueChoice = (params, queues) =>
  choice("Queue", "queue", params.queue ?? "", [["", "All"], ...queues.map((name) => [name, name])]);

export function pager(params, total, size, words = ["Previous", "Next"]) {
  const offset = Number(params.offset) || 0;
  if (total <= size && !offset) return null;
  const step = (id, text, to, possible) =>
    h("button", { key: id, id, "aria-disabled": String(!possible), onclick: () => possible && go({ offset: to }) }, text);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span", null, `${count(Math.min(total, offset + 1))}–${count(Math.min(total, offset + size))} of ${count(total)}`),
    step("previous", words[0], Math.max(0, offset - size), offset > 0),
    step("next", words[1], offset + size, offset + size < total),
  );
}

/** Headings are text, or [text, class]. */
export function table(kind, headings, rows) {
  const cells = headings.map((each) => [each].flat()).map(([text, style]) => h("th", { scope: "col", class: style }, text));
  return h("div.card.scroll", null, h(`table.${kind}`, null, h("thead", null, h("tr", null, cells)), rows));
}

export const empty = (text) => h("p.card.empty", null, text);
export const jobName = (namespace, name) => [h("span.dim", null, `${namespace}/`), h("b", null, name)];

/** To the page of a job, given as namespace/name. */
export function jobLink(job, kind) {
  const [namespace, name] = job.split(/\/(.*)/s);
  return h("a.job", { href: link("job", { job, kind }) }, jobName(namespace, name));
}
