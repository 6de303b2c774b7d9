// Calls to the API, and the session in which they are made.

import { currentQuery, goToSignIn, withQuery } from "./address.js";

/** @type {Session} */
export let session;

export class Problem extends Error {
  /** @param {{ code: string, detail: string }} problem */
  constructor({ code, detail }) {
    super(detail);
    this.code = code;
  }
}

/** @param {string} method @param {string} url @param {unknown} [body] A string goes as it is. */
export async function request(method, url, body) {
  const { tenant } = currentQuery();
  const headers = new Headers(tenant ? { "Hookledger-Tenant": encodeURIComponent(tenant) } : {});
  if (method !== "GET") headers.set("Hookledger-Csrf", session.csrf);
  const sent = fetch(url, { method, headers, body: typeof body === "string" ? body : JSON.stringify(body) });
  const response = await sent.catch(() => {
    throw new Problem({ code: "unreachable", detail: "the gateway cannot be reached" });
  });
  if (response.ok) return response;
  const fromProxy = { code: "unavailable", detail: `the answer was HTTP ${response.status}` };
  const problem = new Problem(await response.json().catch(() => fromProxy));
  if (response.status === 401 || problem.code === "no_role") goToSignIn();
  throw problem;
}

/** An integer that a double cannot hold keeps its digits. @param {Response} response */
async function parsed(response) {
  return JSON.parse((await response.text()) || "null", (_, value, context) =>
    context && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value,
  );
}

/** @param {string} url @param {Query} [query] */
export async function get(url, query) {
  return parsed(await request("GET", withQuery(url, query)));
}

/** @param {string} url */
export async function getText(url) {
  return (await request("GET", url)).text();
}

/** Every page of a list. @param {string} url @param {Query} [query] @returns {Promise<any[]>} */
export async function getAll(url, query) {
  const { items, next_cursor: cursor } = await get(url, { ...query, limit: 1000 });
  return cursor ? [...items, ...(await getAll(url, { ...query, cursor }))] : items;
}

/** @param {"POST" | "PUT" | "DELETE"} method @param {string} url @param {unknown} [body] */
export async function send(method, url, body) {
  return parsed(await request(method, url, body));
}

/** A person's role depends on the tenant, so this is asked for each view. */
export async function loadSession() {
  session = await get("/v1/session");
}

/** Nothing can be changed while the past is shown. @param {Right} right */
export function may(right) {
  return session.rights.includes(right) && (right.startsWith("read") || !currentQuery().as_of);
}

/** What is being looked at. Without a tenant it is the whole ledger. */
export function scope() {
  const { tenant, as_of } = currentQuery();
  return { tenant: session.tenant ?? (tenant || undefined), as_of };
}

/** For the views that are always of one tenant. */
export function oneTenant() {
  return scope().tenant ?? "default";
}
