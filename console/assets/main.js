// Shows the view that the address names.

import { ROOT, currentQuery, go } from "./lib/address.js";
import { loadSession, may, session } from "./lib/api.js";
import { fill } from "./lib/dom.js";
import { messageOf } from "./lib/format.js";
import { heading, link, notice } from "./lib/parts.js";
import { SECTIONS } from "./sections.js";
import { drawShell, main } from "./shell.js";

let showing = new AbortController();
let lastPath = "";

/** @param {AbortSignal} signal */
async function draw(signal) {
  const [name = "", id = ""] = location.pathname
    .slice(ROOT.length + 1)
    .split("/")
    .map(decodeURIComponent);
  const section = SECTIONS.find((section) => section.name === name);
  const query = currentQuery();
  await loadSession();
  const view = id || "new" in query ? section?.item : section?.view;
  const framed = drawShell(section, signal);
  try {
    if (!section || !view) return heading("There is no such page", link("/", "Go to the overview"));
    if (!may(section.right)) return heading(section.title, `The role ${session.role} may not see this.`);
    return await view({ id, query, signal });
  } finally {
    await framed;
  }
}

async function show() {
  showing.abort();
  const { signal } = (showing = new AbortController());
  main.ariaBusy = "true";
  const content = await draw(signal).catch((error) => [heading("That did not work"), notice("bad", messageOf(error))]);
  if (signal.aborted) return;
  const focused = main.contains(document.activeElement) && document.activeElement?.getAttribute("data-field");
  fill(main, content).ariaBusy = null;
  const title = main.querySelector("h1");
  document.title = `${title?.textContent} · hookledger`;
  // Someone who has only filtered stays in the field; someone who has moved on starts from the heading.
  const isSameView = lastPath === location.pathname;
  const field = isSameView && focused && /** @type {HTMLElement} */ (main.querySelector(`[data-field="${focused}"]`));
  if (lastPath) (field || title)?.focus({ preventScroll: true });
  if (!isSameView) document.querySelector("dialog")?.close();
  if (!isSameView || "cursor" in currentQuery()) scrollTo(0, 0);
  lastPath = location.pathname;
}

/** @param {MouseEvent} event */
function followLink(event) {
  const anchor = event.target instanceof Element && event.target.closest("a");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (anchor && isPlain && anchor.getAttribute("href")?.startsWith(`${ROOT}/`)) {
    event.preventDefault();
    anchor.closest("dialog")?.close();
    go(anchor.href);
  }
}

addEventListener("popstate", show);
addEventListener("click", followLink);
show();
