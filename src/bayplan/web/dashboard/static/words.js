// Numbers and times, for reading.

const [fine, coarse] = [2, 1].map((digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }));

export const count = (number) => (number < 10 ? fine : coarse).format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${whole > 0 ? Math.max(0, Math.min(100, (100 * part) / whole)).toFixed(2) : 0}%`;

const inBytes = (resource) => /^(memory|ephemeral-storage|hugepages-.*)$/.test(resource);
export const isGpu = (resource) => resource.endsWith("/gpu");

export function noun(resource) {
  if (isGpu(resource)) return resource === "nvidia.com/gpu" ? "GPU" : resource;
  return resource === "cpu" ? "CPU" : resource === "memory" ? "Memory" : resource;
}

export function size(resource, amount) {
  if (!inBytes(resource) || !amount) return count(amount);
  const power = Math.max(0, Math.min(5, Math.floor(Math.log2(amount) / 10)));
  return count(amount / 1024 ** power) + ["", "Ki", "Mi", "Gi", "Ti", "Pi"][power];
}

/** GPUs first, since they are what is scarce. */
export const byScarcity = (a, b) => isGpu(b) - isGpu(a) || (b === "cpu") - (a === "cpu") || a.localeCompare(b);

export function requests(amounts) {
  const names = Object.keys(amounts).sort(byScarcity);
  return names.map((name) => size(name, amounts[name]) + (name === "memory" ? "" : ` ${noun(name)}`)).join(" · ");
}

/** A Kubernetes quantity as bayplan spells it. */
export function quantity(text) {
  const [, digits, prefix, binary] = /^(-?\d+)([mkKMGTPE]?)(i?)$/.exec(text);
  if (prefix === "m") return digits / 1000;
  return digits * (binary ? 1024 : 1000) ** (prefix ? "KMGTPE".indexOf(prefix.toUpperCase()) + 1 : 0);
}

export function span(seconds) {
  const whole = Math.round(Math.abs(seconds));
  if (whole < 60) return `${whole}s`;
  const minutes = Math.round(whole / 60);
  if (minutes < 60) return `${minutes}m`;
  const hours = Math.round(minutes / 60);
  const [large, small, units] = hours < 48 ? [minutes / 60, minutes % 60, "hm"] : [hours / 24, hours % 24, "dh"];
  return `${Math.floor(large)}${units[0]}${small ? ` ${small}${units[1]}` : ""}`;
}

export const secondsTo = (time, now) => (Date.parse(time) - Date.parse(now)) / 1000;

export function relative(time, now) {
  const seconds = secondsTo(time, now);
  return Math.abs(seconds) < 1 ? "now" : seconds > 0 ? `in ${span(seconds)}` : `${span(seconds)} ago`;
}

const formats = new Map();

/** A live cluster's times are the viewer's own; those of a dump or a simulation are UTC. */
function spelt(time, { live }, parts) {
  const options = { ...parts, timeZone: live ? undefined : "UTC" };
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat("en-GB", options));
  return formats.get(key).format(new Date(time));
}

const HOUR = { hour: "2-digit", minute: "2-digit" };

/** "3 Jan", with its year if that is not the present one. Empty for today. */
function date(time, page) {
  const differs = (parts) => spelt(time, page, parts) !== spelt(page.now, page, parts);
  if (!differs({ dateStyle: "short" })) return "";
  return spelt(time, page, { day: "numeric", month: "short", year: differs({ year: "numeric" }) ? "numeric" : undefined });
}

/** "14:05" today, and "3 Jan 07:48" on another day; or else the `parts` that are asked for. */
export const clock = (time, page, parts) => (parts ? spelt(time, page, parts) : `${date(time, page)} ${spelt(time, page, HOUR)}`.trim());

/** "at 14:05" today, and "on 3 Jan at 07:48" on another day. */
export function atClock(time, page) {
  const day = date(time, page);
  return `${day && `on ${day} `}at ${spelt(time, page, HOUR)}`;
}

/** "in 40m at 14:05", or "in 3d on 3 Jan at 07:48". */
export function when(time, page) {
  const distance = relative(time, page.now);
  return distance === "now" ? distance : `${distance} ${atClock(time, page)}`;
}
