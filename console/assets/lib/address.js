// Each view is an address. The tenant and the moment being looked at go along from one to the next.

export const ROOT = "/console";

export function currentQuery() {
  return Object.fromEntries(new URLSearchParams(location.search));
}

/** Leaves out what is blank. @param {string} path @param {Query} [query] */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : path;
}

/** A template whose values each stay one segment of a path. @param {TemplateStringsArray} parts @param {(string | number)[]} values */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** @param {string} view @param {Query} [query] */
export function addressOf(view, query) {
  const { tenant, as_of } = currentQuery();
  return withQuery(ROOT + view, { tenant, as_of, ...query });
}

/** This view, with some of its query changed. @param {Query} changes */
export function hereWith(changes) {
  return withQuery(location.pathname, { ...currentQuery(), cursor: null, ...changes });
}

/** @param {string} address */
export function go(address) {
  history.pushState(null, "", address);
  refresh();
}

export function refresh() {
  dispatchEvent(new PopStateEvent("popstate"));
}

export function goToSignIn() {
  location.assign(withQuery("/auth/sign-in", { next: location.pathname + location.search }));
}
