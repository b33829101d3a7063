// Usage over time, as `bayplan usage` sums a recorded history.

import { axis, readings, scale, stacked, stretch } from "./chart.js";
import { h } from "./dom.js";
import { choice, empty, legend, pager, table } from "./parts.js";
import { clock, count, plural, secondsTo, span } from "./words.js";

const PAGE = 25;
const COLOURS = 7; // charts.css has as many
const GROUPS = [["", "Queue"], ["user", "User"], ["namespace", "Namespace"]];
const PERIODS = [["", "All"], ["1d", "Last day"], ["7d", "Last 7 days"], ["30d", "Last 30 days"], ["90d", "Last 90 days"]];

export const usage = {
  title: "Usage",
  asks: ({ by, period, offset }) => ({ page: ["usage", { by, period, offset, limit: PAGE }] }),
  unfinished: ({ page }) => page.state === "reading" || page.state === "failed",
  paging: ({ page }) => [page.state === "ready" ? page.total : Infinity, PAGE],
  draw({ page, summary }, params) {
    if (page.state === "none") return howToRecord();
    const tools = h(
      "div.tools",
      null,
      choice("By", "by", params.by === "queue" ? "" : (params.by ?? ""), GROUPS),
      choice("Period", "period", params.period === "all" ? "" : (params.period ?? ""), PERIODS),
      page.total > 0 && [h("span.dim", null, `From ${clock(page.since, page)} to ${clock(page.until, page)}`), pager(params, page.total, PAGE)],
    );
    if (page.state === "reading") return [tools, empty("Reading the history…")];
    if (page.state === "failed") return [tools, h("p.notice.bad", { role: "alert" }, `The history cannot be shown. ${page.message}`)];
    return [tools, page.total ? [figures(page.sum), charts(page), rows(page)] : empty("The history has no job in this period."), notes(page, summary)];
  },
};

function howToRecord() {
  return h(
    "section.card.how",
    null,
    h("h2", null, "There is no recorded history"),
    h("p", null, "Usage over time comes from a database that ", h("code", null, "bayplan record"), " writes. Start that, and leave it running:"),
    h("pre", null, "bayplan record --db history.db"),
    h("p", null, "Then start the dashboard or the scheduler with the same file, or PostgreSQL URL:"),
    h("pre", null, "bayplan dashboard --db history.db\nbayplan run --db history.db"),
    h("p.dim", null, "On an install, set ", h("code", null, "BAYPLAN_DB"), " in the scheduler's environment: the chart has ", h("code", null, "extraEnv"), " for it."),
  );
}

/** With the digits of `bayplan usage`. */
const hours = (value) => (value >= 100 ? count(Math.round(value)) : value >= 1 ? value.toFixed(1) : String(Number(value.toPrecision(2))));
const wait = (seconds) => (seconds == null ? "–" : span(seconds));

function figures(sum) {
  const tile = (title, figure, note) => h("div.card.tile", { key: title }, h("dt", null, title), h("dd", null, h("b", null, figure), h("small", null, note)));
  return h(
    "dl.totals",
    null,
    tile("GPU-hours", hours(sum.gpuHours), `and ${hours(sum.cpuHours)} CPU-hours`),
    tile("Jobs", count(sum.jobs), `${count(sum.started)} first started`),
    tile("Median wait", wait(sum.medianWait), `9 in 10 within ${wait(sum.p90Wait)}`),
    tile("GPU-hours lost", hours(sum.lostGpuHours), `to ${plural(sum.evictions, "eviction")}`),
  );
}

const colour = (index) => (index < COLOURS ? `series-${index}` : "series-rest");

function charts(page) {
  const named = page.items.slice(0, COLOURS);
  const others = page.total - named.length;
  const entries = [...named.map((row, index) => [colour(index), row.name]), ...(others ? [["series-rest", plural(others, "other")]] : [])];
  const plot = (title, field) => {
    const sum = page.sum[field];
    const rest = sum.map((value, index) => Math.max(0, named.reduce((left, row) => left - row[field][index], value)));
    const values = [...named.map((row) => row[field]), rest];
    const layers = entries.map(([kind], index) => [kind, values[index]]);
    const [peak, most] = [Math.max(...sum), roundedUp(Math.max(...sum))];
    const describe = (part) => [`In all: ${count(sum[part])}`, ...entries.flatMap(([, name], index) => (values[index][part] >= 0.005 ? [`${name}: ${count(values[index][part])}`] : []))];
    const gaps = page.gaps.map((gap) => h("i.band.gap", { style: stretch(gap.since, gap.until, page) }));
    return h(
      "figure",
      { key: field },
      h("figcaption", null, title, h("span.dim", null, ` · the mean in each ${span(secondsTo(page.until, page.since) / sum.length)}`)),
      h("div.sums", { role: "img", "aria-label": `${title}: at most ${count(peak)}` }, stacked(layers, most), gaps, scale(most, count), readings(page, sum.length, describe)),
      axis(page),
    );
  };
  const key = legend(...entries, ...(page.gaps.length ? [["gap", "Not recorded"]] : []));
  return h("div.card.chart.usage", null, key, plot("GPUs charged", "gpusInUse"), plot("Jobs waiting to start", "jobsWaiting"));
}

/** To a number whose half is round too. */
function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, value)));
  return power * [1, 2, 3, 4, 6, 8, 10].find((each) => each * power >= value);
}

function rows(page) {
  const columns = [
    ["Jobs", (row) => count(row.jobs)],
    ["GPU-hours", (row) => hours(row.gpuHours)],
    ["CPU-hours", (row) => hours(row.cpuHours)],
    ["Median wait", (row) => wait(row.medianWait)],
    ["p90 wait", (row) => wait(row.p90Wait)],
    ["Evictions", (row) => count(row.evictions)],
    ["Lost GPU-h", (row) => hours(row.lostGpuHours)],
  ];
  const line = (row, index) =>
    h(
      "tr",
      { key: row.name },
      h("th", { scope: "row", tabindex: -1, "data-stop": true }, h(`i.${colour(index)}`), row.name),
      columns.map(([title, cell]) => h("td.number", { "data-title": title }, cell(row))),
    );
  const by = page.by[0].toUpperCase() + page.by.slice(1);
  return table("usage-rows", [by, ...columns.map(([title]) => [title, "number"])], h("tbody", null, page.items.map(line)));
}

function notes({ gaps, notes, sum }, { namespaces }) {
  const length = span(gaps.reduce((total, gap) => total + gap.seconds, 0));
  const estimated = sum.estimatedJobs ? `, and the times of ${plural(sum.estimatedJobs, "job")} are estimated` : "";
  return h(
    "ul.dim.usage-notes",
    null,
    namespaces && h("li", null, "Here even the totals have only the namespaces that you see."),
    gaps.length > 0 && h("li", null, `The history has ${plural(gaps.length, "gap")}, of ${length} in all. Jobs that came and went in one are missing${estimated}.`),
    notes.map((note) => h("li", null, `${note[0].toUpperCase()}${note.slice(1)}.`)),
    h("li", null, "Hours are those allocated, whether or not the GPUs were busy. A wait runs from submission to first start."),
  );
}
