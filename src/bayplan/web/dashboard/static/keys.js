// The keyboard. Whatever has `data-stop` can be reached with j, k and the arrows.

import { go, here, link } from "./place.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const element = (id) => document.getElementById(id);
const stops = () => [...document.querySelectorAll("main [data-stop]")];

function step(by) {
  const all = stops();
  const index = all.indexOf(document.activeElement);
  all[index < 0 ? 0 : index + by]?.focus();
}

/** To the nearest stop that lies in that direction, so that the arrows work in a table and on the map alike. */
function move([across, down]) {
  const from = document.activeElement.getBoundingClientRect();
  let best, least = Infinity;
  for (const stop of stops()) {
    const to = stop.getBoundingClientRect();
    const [x, y] = [to.left - from.left, to.top - from.top];
    const [ahead, aside] = [x * across + y * down, Math.abs(x * down + y * across)];
    const distance = down ? ahead * 100 + aside : ahead;
    if (ahead > 4 && (down || aside < 4) && distance < least) [best, least] = [stop, distance];
  }
  if (best) best.focus();
  else step(across + down);
}

/** If drawing takes the focused element away, the focus goes to the open node, or else to the nearest stop that is left. */
export function keepingFocus(draw) {
  const focused = document.activeElement;
  const inView = focused.matches("main *");
  const before = inView ? stops() : [];
  const open = before.filter((stop) => stop.hasAttribute("aria-current"));
  const follows = (stop) => focused.compareDocumentPosition(stop) & Node.DOCUMENT_POSITION_FOLLOWING;
  const heirs = [...open, ...before.filter(follows), ...before.filter((stop) => !follows(stop)).reverse()];
  draw();
  if (focused === document.activeElement || !(inView || focused.isConnected)) return;
  const heir = [focused, ...heirs].find((each) => each.isConnected) ?? stops()[0] ?? document.querySelector("main");
  heir.focus({ preventScroll: true });
}

function escape(tabs) {
  const { view, params } = here();
  if (params.node) go({ node: "", offset: params.offset });
  else if (tabs.includes(view)) location.hash = link(view);
  else history.back();
}

export function listen(views) {
  const actions = {
    "/": () => element("search")?.focus(),
    "?": () => element("keys").showModal(),
    "[": () => element("previous")?.click(),
    "]": () => element("next")?.click(),
    p: () => element("pause")?.click(),
    t: () => element("theme").click(),
    j: () => step(1),
    k: () => step(-1),
    Escape: () => escape(views),
    ...Object.fromEntries(views.map((view, index) => [index + 1, () => (location.hash = link(view))])),
  };
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || element("keys").open) return;
    let action = actions[key];
    if (target.id === "search") action = { Escape: () => target.blur(), Enter: () => step(1), ArrowDown: () => step(1) }[key];
    else if (target.matches("input, select")) return;
    else if (key in DIRECTIONS && target.matches("[data-stop]")) action = () => move(DIRECTIONS[key]);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
