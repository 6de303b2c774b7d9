// A bar chart of one measure over time.

import { element } from "./dom.js";
import { compact, count } from "./format.js";

const DAY_MILLISECONDS = 86_400_000;
const HOUR = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** A round number, with a whole half, that is not below `highest`. @param {number} highest */
function ceiling(highest) {
  const power = 10 ** Math.floor(Math.log10(Math.max(highest, 1)));
  return power * ([2, 4, 6, 8].find((factor) => factor * power >= highest) ?? 10);
}

/**
 * @param {Step[]} steps
 * @param {Measure} measure
 * @param {(since: string, until: string) => string} [addressOf] Where a bar leads.
 */
export function chart(steps, measure, addressOf) {
  const highest = Math.max(...steps.map((step) => step[measure]));
  const [top, length] = [ceiling(highest), Date.parse(steps[1].since) - Date.parse(steps[0].since)];
  const bars = steps.map((step) => {
    const [since, bar] = [new Date(step.since), element("span", step[measure] ? "bar" : "")];
    bar.style.height = `${(100 * step[measure]) / top}%`;
    const href = addressOf?.(step.since, new Date(since.getTime() + length).toISOString());
    const tip = `${count(step[measure])} · ${DAY.format(since)}, ${HOUR.format(since)}`;
    return element("a", { href, tabindex: -1, "data-tip": tip }, bar);
  });
  const ticks = [0, steps.length >> 1, steps.length - 1].map((index) =>
    element("span", {}, (length * steps.length > DAY_MILLISECONDS ? DAY : HOUR).format(new Date(steps[index].since))),
  );
  return element(
    "div",
    {
      class: `chart chart-${measure}`,
      role: "img",
      "aria-label": `${measure} over time, at most ${count(highest)} in one step`,
    },
    element(
      "div",
      "scale",
      [top, top / 2, 0].map((value) => element("span", {}, compact(value))),
    ),
    element("div", "bars", bars),
    element("div", "ticks", ticks),
  );
}
