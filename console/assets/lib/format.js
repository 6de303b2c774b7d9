// Numbers, sizes and times as people read them.

import { element } from "./dom.js";

const WHOLE = new Intl.NumberFormat();
const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });
/** @type {Intl.DateTimeFormatOptions} */
const TO_THE_SECOND = {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
};
const THIS_YEAR = new Intl.DateTimeFormat(undefined, TO_THE_SECOND);
const IN_FULL = new Intl.DateTimeFormat(undefined, { ...TO_THE_SECOND, year: "numeric", timeZoneName: "short" });
/** @type {[string, number][]} */
const TIME_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
];

export const count = WHOLE.format;
export const compact = COMPACT.format;

/** @param {number} number @param {string} one @param {string} [several] */
export function counted(number, one, several = `${one}s`) {
  return `${count(number)} ${number === 1 ? one : several}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = [1, 2, 3].findLast((power) => bytes >= 1000 ** power) ?? 0;
  return `${count(Number((bytes / 1000 ** power).toFixed(1)))} ${["B", "kB", "MB", "GB"][power]}`;
}

/** @param {number} milliseconds */
export function span(milliseconds) {
  const [unit, length] = TIME_UNITS.find(([, length]) => milliseconds >= length) ?? ["s", 1000];
  return `${Math.max(0, Math.floor(milliseconds / length))} ${unit}`;
}

/** @param {string} instant @param {string} text */
function timeElement(instant, text) {
  return element("time", { datetime: instant, title: instant }, text);
}

/** In the browser's zone, with UTC on hover. @param {string} instant */
export function time(instant) {
  const date = new Date(instant);
  return timeElement(instant, (date.getFullYear() === new Date().getFullYear() ? THIS_YEAR : IN_FULL).format(date));
}

/** @param {string} instant */
export function fullTime(instant) {
  return timeElement(instant, IN_FULL.format(new Date(instant)));
}

/** @param {string} instant */
export function relative(instant) {
  const passed = Date.now() - Date.parse(instant);
  if (Math.abs(passed) < 1000) return timeElement(instant, "just now");
  return timeElement(instant, passed > 0 ? `${span(passed)} ago` : `in ${span(-passed)}`);
}

/** @param {string} code */
export function words(code) {
  return code.replaceAll("_", " ");
}

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {unknown} error */
export function messageOf(error) {
  const message = error instanceof Error ? error.message : String(error);
  // One that begins with a field's name keeps its spelling.
  return /^\S+:/.test(message) ? message : capitalized(message);
}
