// Asking the API, and finding out soon when it has stopped.

import { queryOf } from "./place.js";

export const token = () => sessionStorage.getItem("token");

/** A bad parameter or a missing object is an answer too: {failure, status}. Any other fault is thrown. */
export async function get(path, params, signal) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  const response = await fetch(`dashboard/v1/${path}${queryOf(params)}`, { headers, signal });
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  const { status } = response;
  const message = body?.message ?? `the server answered ${status}`;
  if (body?.kind === "Status" && (status === 400 || status === 404)) return { failure: message, status };
  throw Object.assign(new Error(message), { status });
}

/** Runs `ask` again and again. `take` gets each {answer} or {error}, and says whether to go on. */
export function poll(ask, take, { interval, patience }) {
  let timer, asking;
  function stop() {
    clearTimeout(timer);
    asking?.abort();
  }
  async function run() {
    const own = (asking = new AbortController());
    const signal = AbortSignal.any([own.signal, AbortSignal.timeout(patience)]);
    const outcome = await ask(signal).then((answer) => ({ answer }), (error) => ({ error }));
    if (!own.signal.aborted && take(outcome) && !document.hidden) timer = setTimeout(run, interval);
  }
  function start(delay = 0) {
    stop();
    timer = setTimeout(run, delay);
  }
  return { start, stop };
}
