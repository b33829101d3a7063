// What the charts share: an axis of time, spans on it, and stacked areas.

import { h } from "./dom.js";
import { clock, percent, secondsTo } from "./words.js";

const STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800, 1209600, 2592000, 7776000, 31536000];
const WIDTHS = { narrow: 220, medium: 480, wide: 800 }; // the least at which charts.css shows each set of labels
const LABEL = 62; // pixels that a label needs, with the gap beside it

/** Where a time falls in the page's window, as a CSS percentage. */
export const at = (time, page) => percent(secondsTo(time, page.since), secondsTo(page.until, page.since));

/** The style of something that lasts from one time to another, or with no `to` past the window's end. */
export const stretch = (from, to, page) => ({ left: at(from, page), right: to ? `calc(100% - ${at(to, page)})` : "0%" });

export const isBeyond = (time, page) => !time || secondsTo(time, page.until) > 0;

/** Each width has labels of its own, so that none overlap however narrow the chart is. */
export function axis(page, { now = false } = {}) {
  const labels = ([name, width]) => h(`div.ticks.${name}`, null, ticks(page, width, now));
  return h("div.axis", { "aria-hidden": "true" }, Object.entries(WIDTHS).map(labels), now && h("b.now", { style: { "--at": at(page.now, page) } }, "now"));
}

function ticks(page, width, besideNow) {
  const [first, last, now] = [page.since, page.until, page.now].map((time) => Date.parse(time) / 1000);
  const room = ((last - first) * LABEL) / width;
  const step = STEPS.find((each) => each >= room * 1.1) ?? Math.ceil(room / STEPS.at(-1)) * STEPS.at(-1);
  const shift = page.live ? new Date(page.now).getTimezoneOffset() * 60 : 0;
  const time = { hour: "2-digit", minute: "2-digit", second: step < 60 ? "2-digit" : undefined };
  const day = step < 7776000 ? { day: "numeric", month: "short" } : { month: "short", year: "numeric" };
  const fits = (moment) => Math.min(moment - first, last - moment) >= room * 0.45 && !(besideNow && Math.abs(moment - now) < room * 0.95);
  const every = (length) => {
    const start = Math.ceil((first - shift) / length) * length + shift;
    return Array.from({ length: Math.ceil((last - start) / length) }, (_, index) => start + index * length).filter(fits);
  };
  // On a narrow chart the edges and "now" can crowd out every round time, and an axis needs one.
  const moments = every(step).length ? every(step) : every(STEPS.findLast((each) => each < step) ?? step).slice(-1);
  return moments.map((moment) => {
    const date = new Date(moment * 1000).toISOString();
    return h("span", { style: { left: at(date, page) } }, clock(date, page, (moment - shift) % 86400 ? time : day));
  });
}

/** Layers are [class, values], the lowest first, with one value for each equal part of the window. */
export function stacked(layers, most, { fromTop = false } = {}) {
  let below = [];
  return layers.map(([kind, values]) => {
    const above = values.map((value, index) => (below[index] ?? 0) + value);
    const height = (value) => percent(fromTop ? value : most - value, most);
    const edge = (levels) => outline(values.map((_, index) => height(levels[index] ?? 0)));
    const points = [...edge(above), ...edge(below).reverse()];
    below = above;
    return h(`i.area.${kind}`, { style: { "clip-path": `polygon(${points.join(",")})` } });
  });
}

/** The corners of a line that is level within each part. */
function outline(heights) {
  const corner = (index, height) => `${percent(index, heights.length)} ${height}`;
  return heights.flatMap((height, index) => [
    ...(height === heights[index - 1] ? [] : [corner(index, height)]),
    ...(height === heights[index + 1] ? [] : [corner(index + 1, height)]),
  ]);
}

/** An unseen column over each part of the window, whose tooltip is the time and what `describe` says of that part. */
export function readings(page, parts, describe) {
  const [first, length] = [Date.parse(page.since), Date.parse(page.until) - Date.parse(page.since)];
  const column = (_, index) => h("span", { title: [clock(first + (length * index) / parts, page), ...describe(index)].join("\n") });
  return h("div.readings", null, Array.from({ length: parts }, column));
}

/** The top, the middle and the bottom of a chart's height. */
export const scale = (most, spell) => h("div.scale", { "aria-hidden": "true" }, [most, most / 2, 0].map((value) => h("span", null, spell(value))));
