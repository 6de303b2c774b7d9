// A stored request as a curl command. A stranger wrote all of it, and it will be pasted into a shell.

/** A longer body is left to a file, since a shell limits the length of an argument. */
export const INLINE_BYTES = 64 << 10;
const SET_BY_CURL = ["host", "content-length", "transfer-encoding", "connection", "expect"];
/** A terminal acts on these before any shell sees the quotes, or hides them. */
const UNPRINTABLE = /[\p{C}\p{Zl}\p{Zp}]/gu;

/** One word in sh, bash, zsh and fish. The last reads a backslash inside single quotes, so none is left there. @param {string} text */
function quoted(text) {
  return `'${text.replace(/['\\]/g, (special) => `'\\${special}'`)}'`;
}

/** @param {string} text */
function quotedLine(text) {
  return quoted(text.replace(UNPRINTABLE, " "));
}

/** @param {Uint8Array} bytes */
function printable(bytes) {
  const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
  return text.includes("\ufffd") || text.replaceAll("\n", "").search(UNPRINTABLE) >= 0 ? undefined : text;
}

/**
 * @param {Delivery} delivery
 * @param {string} url
 * @param {Uint8Array} [body] Without it, the command reads the file that a download makes.
 */
export function curlCommand({ id, headers }, url, body) {
  /** @type {Record<string, string | undefined>} */
  const all = { "content-type": undefined, ...headers };
  const kept = Object.entries(all).filter(
    ([name, value]) => !SET_BY_CURL.includes(name) && !value?.includes("«redacted»"),
  );
  // To curl, `name;` is an empty header and `name:` is none.
  const lines = kept.map(
    ([name, value]) => `--header ${quotedLine(value === "" ? `${name};` : `${name}: ${value ?? ""}`)}`,
  );
  const command = (/** @type {string} */ data) =>
    [`curl --globoff --url ${quotedLine(url)}`, ...lines, data].join(" \\\n  ");
  if (!body) return command(`--data-binary ${quoted(`@${id}`)}`);
  const text = printable(body);
  if (text !== undefined) return command(`--data-raw ${quoted(text)}`);
  const base64 = btoa(Array.from(body, (byte) => String.fromCharCode(byte)).join(""));
  return `printf %s ${quoted(base64)} | base64 --decode | ${command("--data-binary @-")}`;
}
