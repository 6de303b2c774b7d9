// Live views ask again at a bounded rate, so what they cost does not depend on how much is arriving.

import { currentQuery } from "./address.js";
import { element, fill } from "./dom.js";
import { messageOf } from "./format.js";
import { notice } from "./parts.js";

const PAUSE_MILLISECONDS = 2000;
/** A slow gateway is asked less often: it gets this many times as long to rest as it took to answer. */
const REST_FACTOR = 5;
const LONGEST_PAUSE_MILLISECONDS = 30_000;
const FOCUSABLE = "a, button, summary, [tabindex]";

/**
 * A region that is drawn now and then kept up to date, while the tab is visible and shows the present.
 * @param {AbortSignal} signal
 * @param {() => Promise<Child>} draw
 * @param {(region: HTMLElement) => boolean} [isHeld]
 */
export async function live(signal, draw, isHeld = () => false) {
  const [content, trouble] = [element("div", "stack", await draw()), element("div", "stale")];
  const isSelected = () => getSelection()?.type === "Range" && content.contains(getSelection()?.anchorNode ?? null);
  const isWanted = () => !signal.aborted && !document.hidden && !isSelected() && !isHeld(content);
  const round = async () => {
    const began = performance.now();
    try {
      const fresh = isWanted() && element("div", "stack", await draw());
      if (fresh) fill(trouble, null);
      if (fresh && isWanted()) replace(content, fresh);
    } catch (error) {
      fill(trouble, notice("warn", `This is out of date. ${messageOf(error)}; trying again.`));
    }
    const rest = Math.min(REST_FACTOR * (performance.now() - began), LONGEST_PAUSE_MILLISECONDS);
    if (!signal.aborted) setTimeout(round, Math.max(PAUSE_MILLISECONDS, rest));
  };
  if (!currentQuery().as_of) setTimeout(round, PAUSE_MILLISECONDS);
  return element("div", "stack", trouble, content);
}

/** Leaves the keyboard where it was. @param {HTMLElement} region @param {HTMLElement} fresh */
function replace(region, fresh) {
  if (region.isEqualNode(fresh)) return;
  const focusable = () => /** @type {HTMLElement[]} */ ([...region.querySelectorAll(FOCUSABLE)]);
  const focused = focusable().findIndex((candidate) => candidate === document.activeElement);
  fill(region, [...fresh.childNodes]);
  focusable()[focused]?.focus({ preventScroll: true });
}
