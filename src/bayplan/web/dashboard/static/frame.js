// What is around every view: the header, the cluster's totals, and asking for a token.

import { h } from "./dom.js";
import { bar } from "./parts.js";
import { link } from "./place.js";
import { clock, count, noun, plural, size, span } from "./words.js";

const MOST_TOTALS = 3;
const dark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : dark.matches;
  root.dataset.theme = isDark === dark.matches ? (isDark ? "light" : "dark") : "";
  localStorage.setItem("theme", root.dataset.theme);
}

export function header(views, present, { summary, paused, failure, signedIn }, { pause, signOut }) {
  const tab = ([name, view]) => h("a", { key: name, href: link(name), "aria-current": name === present && "page" }, view.title);
  const moment = summary && clock(summary.now, summary, summary.live ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
  const state = failure ? "Stale" : !summary?.live ? "Snapshot" : paused ? "Paused" : "Live";
  return h(
    "header",
    null,
    h("h1", null, h("img", { src: "icon.svg", alt: "" }), "bayplan"),
    h("nav", { "aria-label": "Views" }, Object.entries(views).map(tab)),
    summary && h("span.state", { class: state.toLowerCase() }, h("b", null, state), ` ${moment}`, !summary.live && " UTC"),
    summary?.live && h("button", { key: "pause", id: "pause", onclick: pause }, paused ? "Resume" : "Pause"),
    h("button", { key: "theme", id: "theme", onclick: switchTheme }, "Theme"),
    h("button", { key: "keys", onclick: () => document.getElementById("keys").showModal() }, "Keys"),
    signedIn && h("button", { key: "out", onclick: signOut }, "Sign out"),
  );
}

export function totals(summary) {
  const tile = (title, figure, ...more) => h("div.card", { key: title }, h("dt", null, title), h("dd", null, h("b", null, figure), " ", more));
  const resource = ([name, { size: whole, used, held = 0 }]) => {
    const text = `${size(name, used)} of ${size(name, whole)}${held ? `, ${size(name, held)} reserved` : ""}`;
    return tile(noun(name), `${Math.round((100 * used) / whole)}%`, h("span.dim", null, text), bar(whole, [["used", used], ["held", held]], text));
  };
  const note = (text) => text && h("span.dim", null, text);
  const { namespaces, waiting, cordoned, holds } = summary;
  const shown = namespaces?.length ? `the ${namespaces.length === 1 ? "namespace" : "namespaces"} ${namespaces.join(", ")}` : "no namespace";
  return [
    h(
      "dl.totals",
      null,
      Object.entries(summary.resources).slice(0, MOST_TOTALS).map(resource),
      tile("Nodes", count(summary.nodes), note([cordoned && `${count(cordoned)} cordoned`, holds && plural(holds, "reservation")].filter(Boolean).join(", "))),
      tile("Running", count(summary.running)),
      tile("Waiting", count(waiting), note(waiting > 0 && `longest ${span(summary.longestWaitSeconds)}`)),
    ),
    namespaces && h("p.notice", null, `You see ${shown}. Other work counts only in the totals.`),
  ];
}

export function signInForm(message, signIn) {
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(document.getElementById("token").value.trim());
    event.target.reset();
  };
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h2", null, "Sign in"),
    h("p.dim", null, "Paste a Kubernetes bearer token, such as one from ", h("code", null, "kubectl create token"), ". It stays in this tab, and is sent only to this server."),
    message && h("p.notice.bad", { role: "alert" }, message),
    h("label", null, "Token", h("input", { id: "token", type: "password", autocomplete: "off", required: true, pattern: "\\s*[!-~]+\\s*", autofocus: true })),
    h("button", null, "Sign in"),
  );
}
