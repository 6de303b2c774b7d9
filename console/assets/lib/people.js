// Who did something. The log has only a digest of a person, and the list of members has the name.

import { getAll, may, session } from "./api.js";
import { element, fill } from "./dom.js";

/** The names are fetched once for a view, which has a session of its own. @type {WeakMap<Session, Promise<Map<string, string>>>} */
const fetched = new WeakMap();

async function fetchNames() {
  // A failure leaves the digests, which are right too.
  const members = await getAll("/v1/members").catch(() => []);
  return new Map(members.filter(({ name }) => name).map(({ person, name }) => [person, name]));
}

/** The name, where the role may see it, and the log's own word on hovering. @param {string} by */
export function who(by) {
  const ownName = by === session.by && session.name;
  const shown = element("bdi", { title: by }, ownName || (by.startsWith("setup:") ? "setup link" : by));
  if (!ownName && by.startsWith("person:") && may("read_tokens")) {
    const names = fetched.get(session) ?? fetchNames();
    fetched.set(session, names);
    names.then((known) => fill(shown, known.get(by) ?? by));
  }
  return shown;
}
