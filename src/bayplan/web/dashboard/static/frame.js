// What is around every view: the header, warnings, and asking for a token.

import { token } from "./api.js";
import { h } from "./dom.js";
import { link } from "./place.js";
import { clock } from "./words.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : dark.matches;
  root.dataset.theme = isDark === dark.matches ? (isDark ? "light" : "dark") : "";
  localStorage.setItem("theme", root.dataset.theme);
}

export function header(tabs, present, { summary, paused, stale, silentSince }, { pause, signOut }) {
  const tab = ([name, view]) => h("a", { key: name, href: link(name), "aria-current": name === present && "page" }, view.title);
  const moment = summary && clock(silentSince ?? summary.now, summary, summary.live ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
  const state = stale ? "Stale" : !summary?.live ? "Snapshot" : paused ? "Paused" : "Live";
  return h(
    "header",
    null,
    h("h1", null, h("img", { src: "icon.svg", alt: "" }), "bayplan"),
    h("nav", { "aria-label": "Views" }, tabs.map(tab)),
    summary && h("span.state", { class: state.toLowerCase() }, h("b", null, state), ` ${moment}`, !summary.live && " UTC"),
    summary?.live && h("button", { key: "pause", id: "pause", onclick: pause }, paused ? "Resume" : "Pause"),
    h("button", { key: "theme", id: "theme", onclick: switchTheme }, "Theme"),
    h("button", { key: "keys", id: "help", onclick: () => document.getElementById("keys").showModal() }, "Keys"),
    token() && h("button", { key: "out", onclick: signOut }, "Sign out"),
  );
}

/** Why what is shown may be out of date, if it may. */
export function warning({ failure, silence, silentSince, summary }) {
  const time = (moment) => clock(moment, summary ?? { live: true }, { timeStyle: "medium" });
  const alert = (text, since) => h("p.warning", { role: "alert" }, h("b", null, text), since && ` This is how things were at ${time(since)}.`);
  const error = silence ?? failure;
  if (!error) return silentSince && alert("The API server does not answer bayplan.", silentSince);
  const silent = token() ? "bayplan does not answer, or cannot have your token checked." : "bayplan does not answer.";
  return alert(error.status ? `No update: ${error.message}.` : silent, summary?.live && summary.now);
}

export function scope({ namespaces }) {
  const shown = namespaces?.length ? `the ${namespaces.length === 1 ? "namespace" : "namespaces"} ${namespaces.join(", ")}` : "no namespace";
  return namespaces && h("p.notice", null, `You see ${shown}. Other work counts only in the totals.`);
}

export const badAddress = (message, view) =>
  h("p.card.empty", { role: "alert" }, `This address cannot be shown: ${message}. `, h("a", { href: link(view), "data-stop": true }, "Start again"));

export function signInForm(failure, signIn) {
  const refused = token() && "That token was not accepted, or has expired.";
  const message = failure.status === 401 ? refused : failure.message;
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
