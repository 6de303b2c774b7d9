// A payload in pages that a browser can draw at once. JSON is indented without being parsed, so every number, key and
// escape stays as it was written.

const PAGE_CHARACTERS = 32 << 10;
const PAGE_BYTES = 8 << 10;
/** A page runs on by up to this much, so as not to end inside a number. */
const LONGEST_WORD = 1024;
const DEEPEST_INDENT = 40;
const TOKEN = /"(?:[^"\\]|\\[^])*(?:"\s*:|")?|\{\s*\}|\[\s*\]|[{}[\],:]|[^"{}[\],:]+/g;
const [QUOTE, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Array.from('"\\[]{}', (own) =>
  own.charCodeAt(0),
);

/**
 * @typedef {{ start: number, depth: number, isInString: boolean }} Mark Where a page begins.
 * @typedef {[text: string, kind?: string]} Piece
 * @typedef {{ count: number, page: (index: number) => Piece[] }} Pages
 */

/** Where the page that begins at `mark` ends. @param {string} text @param {Mark} mark @returns {Mark} */
function nextMark(text, { start, depth, isInString }) {
  let end = start;
  for (const limit = Math.min(start + PAGE_CHARACTERS, text.length); end < limit; end++) {
    const unit = text.charCodeAt(end);
    if (unit === QUOTE) isInString = !isInString;
    else if (isInString) end += Number(unit === BACKSLASH);
    else if (unit === OPEN_LIST || unit === OPEN_OBJECT) depth++;
    else if (unit === CLOSE_LIST || unit === CLOSE_OBJECT) depth--;
  }
  const unfinished = isInString ? /^[\udc00-\udfff]?/ : /^[^"{}[\],:\s]*/;
  return { start: end + (unfinished.exec(text.slice(end, end + LONGEST_WORD))?.[0].length ?? 0), depth, isInString };
}

/** @param {string} text @param {Mark} mark */
function indented(text, { depth, isInString }) {
  const indent = () => "  ".repeat(Math.max(0, Math.min(depth, DEEPEST_INDENT)));
  /** @type {Piece[]} */
  const pieces = [[indent()]];
  for (const { 0: token, index } of ((isInString ? '"' : "") + text).matchAll(TOKEN)) {
    const isOpening = token === "{" || token === "[";
    const isClosing = token === "}" || token === "]";
    depth += Number(isOpening) - Number(isClosing);
    if (isOpening || token === ",") pieces.push([`${token}\n${indent()}`]);
    else if (isClosing) pieces.push([`\n${indent()}${token}`]);
    else if (token.startsWith('"')) {
      const [own, isKey] = [token.slice(Number(isInString && index === 0)), /^"(?:[^"\\]|\\[^])*"\s*:$/.test(token)];
      pieces.push(isKey ? [`${own} `, "key"] : [own, "string"]);
    } else if (/^[{[:]/.test(token)) pieces.push([token.replace(/\s/g, "")]);
    else if (token.trim()) pieces.push([token.trim(), "literal"]);
  }
  return pieces;
}

/** @param {string} text @returns {Promise<{ plain: Pages, json: Pages }>} */
export async function textPages(text) {
  /** @type {Mark[]} */
  const marks = [{ start: 0, depth: 0, isInString: false }];
  do {
    marks.push(nextMark(text, marks[marks.length - 1]));
    // Lets the browser draw and answer in between.
    if (marks.length % 64 === 0) await new Promise((resume) => setTimeout(resume));
  } while (marks[marks.length - 1].start < text.length);
  const slice = (/** @type {number} */ index) => text.slice(marks[index].start, marks[index + 1].start);
  const count = marks.length - 1;
  return {
    plain: { count, page: (index) => [[slice(index)]] },
    json: { count, page: (index) => indented(slice(index), marks[index]) },
  };
}

/** @param {Uint8Array} bytes @returns {Pages} */
export function hexPages(bytes) {
  /** @param {number} start */
  const line = (start) => {
    const own = [...bytes.subarray(start, start + 16)];
    const hex = own.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = own.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    return `${start.toString(16).padStart(8, "0")}  ${hex.padEnd(47)}  ${letters}\n`;
  };
  /** @param {number} index @returns {Piece[]} */
  const page = (index) => {
    const length = Math.ceil(Math.min(PAGE_BYTES, bytes.length - index * PAGE_BYTES) / 16);
    return Array.from({ length }, (_, row) => [line(index * PAGE_BYTES + row * 16)]);
  };
  return { count: Math.max(1, Math.ceil(bytes.length / PAGE_BYTES)), page };
}
