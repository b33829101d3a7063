// Where the viewer is, kept in the address so that any view can be linked to: #waiting?queue=team

export function here() {
  const [view, query] = location.hash.slice(1).split(/\?(.*)/s);
  return { view: view || "overview", params: Object.fromEntries(new URLSearchParams(query)) };
}

export function queryOf(params) {
  const text = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

export const link = (view, params = {}) => `#${view}${queryOf(params)}`;

/** The present view with other parameters. Most changes start again from the first page. */
export function changed(changes) {
  const { view, params } = here();
  return link(view, { ...params, offset: 0, ...changes });
}

export function go(changes) {
  location.hash = changed(changes);
}
