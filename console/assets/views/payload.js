// A delivery's body: read once, shown a page at a time, saved, or made into a curl command.

import { path, withQuery } from "../lib/address.js";
import { may, request } from "../lib/api.js";
import { INLINE_BYTES, curlCommand } from "../lib/curl.js";
import { dialog } from "../lib/dialog.js";
import { element, fill, saveFile } from "../lib/dom.js";
import { count, fullTime, messageOf, size } from "../lib/format.js";
import { hexPages, textPages } from "../lib/pages.js";
import { block, button, card, copyable, nothing, notice, quiet } from "../lib/parts.js";
import { who } from "../lib/people.js";

/** A larger one is fetched only when asked for. */
const SHOWN_AT_ONCE_BYTES = 1e6;
/** What inflates to more is shown as it is stored. */
const MOST_INFLATED_BYTES = 64 << 20;

/** @typedef {(variant?: number) => Promise<Uint8Array<ArrayBuffer>>} Reader */

/** Each read is on record, so a body is fetched once however it is used. @param {Delivery} delivery @returns {Reader} */
export function payloadReader({ id }) {
  const bodies = new Map();
  return async (variant) => {
    if (!bodies.has(variant)) {
      const response = await request("GET", withQuery(path`/v1/deliveries/${id}/payload`, { variant }));
      bodies.set(variant, new Uint8Array(await response.arrayBuffer()));
    }
    return bodies.get(variant);
  };
}

/** @param {Uint8Array<ArrayBuffer>} bytes @param {string} [encoding] */
async function inflated(bytes, encoding = "") {
  const format = /** @type {CompressionFormat | undefined} */ (/gzip|deflate/.exec(encoding.toLowerCase())?.[0]);
  if (!format) return bytes;
  let length = 0;
  const bound = new TransformStream({
    transform: (piece, stream) =>
      (length += piece.length) > MOST_INFLATED_BYTES ? stream.error() : stream.enqueue(piece),
  });
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream(format)).pipeThrough(bound);
  return new Response(stream).arrayBuffer().then(
    (buffer) => new Uint8Array(buffer),
    () => bytes,
  );
}

/** Undefined if it is not text. @param {Uint8Array} bytes @param {string | null} contentType */
function decoded(bytes, contentType) {
  for (const charset of ["utf-8", /charset="?([\w-]+)/i.exec(contentType ?? "")?.[1]]) {
    try {
      const text = new TextDecoder(charset, { fatal: true }).decode(bytes);
      if (!text.includes("\0")) return text;
    } catch {
      // It is not in this charset.
    }
  }
}

/** @param {Delivery} delivery @param {Uint8Array<ArrayBuffer>} stored */
async function viewer({ headers, content_type }, stored) {
  if (!stored.length) return nothing("The body is empty.");
  const text = decoded(await inflated(stored, headers?.["content-encoding"]), content_type);
  const pages = text === undefined ? undefined : await textPages(text);
  const modes = Object.entries({
    JSON: /^\s*[{[]/.test(text ?? "") && pages?.json,
    Text: pages?.plain,
    Bytes: hexPages(stored),
  });
  const [shown, switches, pager] = [block(null), element("div", "segments"), element("div", "actions")];
  /** @param {import("../lib/pages.js").Pages} mode */
  const choose = (mode) => {
    const number = element("input", {
      type: "number",
      min: 1,
      max: mode.count,
      "aria-label": "Page",
      change: () => turnTo(number.valueAsNumber || 1),
    });
    const turnTo = (/** @type {number} */ wanted) => {
      number.valueAsNumber = Math.max(1, Math.min(Math.floor(wanted), mode.count));
      fill(
        shown,
        mode.page(number.valueAsNumber - 1).map(([text, kind]) => (kind ? element("span", kind, text) : text)),
      ).scrollTo(0, 0);
    };
    const step = (/** @type {number} */ by) => () => turnTo(number.valueAsNumber + by);
    fill(
      pager,
      mode.count > 1 && [
        button("Previous", step(-1)),
        number,
        quiet(`of ${count(mode.count)}`),
        button("Next", step(1)),
        button("Last", step(Infinity)),
      ],
    );
    offered.forEach((own) => (own.control.ariaPressed = String(own.mode === mode)));
    turnTo(1);
  };
  const offered = modes.flatMap(([name, mode]) => (mode ? [{ mode, control: button(name, () => choose(mode)) }] : []));
  choose(offered[0].mode);
  return [
    element(
      "div",
      "toolbar",
      fill(
        switches,
        offered.map(({ control }) => control),
      ),
      pager,
    ),
    shown,
  ];
}

/** @param {Delivery} delivery @param {Reader} read */
export function payloadCard(delivery, read) {
  const { erasure, payload_size, variants } = delivery;
  if (erasure) {
    const cause = erasure.cause === "retention" ? "retention" : who(erasure.by);
    return card(
      "Payload",
      nothing(
        "Erased by ",
        cause,
        " on ",
        fullTime(erasure.at),
        ".",
        erasure.reason && ` The reason: ${erasure.reason}`,
      ),
    );
  }
  if (!may("read_payloads")) return card("Payload", nothing("Your role may not read payloads or headers."));
  const place = element("div", "payload");
  /** @type {number | undefined} */
  let chosen;
  /** @param {number} [variant] */
  const show = async (variant) => {
    fill(place, nothing("Reading…"));
    const content = await read((chosen = variant))
      .then((bytes) => viewer(delivery, bytes))
      .catch((error) => notice("bad", messageOf(error)));
    if (chosen === variant) fill(place, content);
  };
  if (payload_size <= SHOWN_AT_ONCE_BYTES) show();
  else fill(place, nothing(button(`Show ${size(payload_size)}`, show)));
  const options = [
    element("option", {}, "Original"),
    variants.map(({ variant }) => element("option", {}, `Variant ${variant}`)),
  ];
  const select = element(
    "select",
    { "aria-label": "Body", change: () => show(select.selectedIndex || undefined) },
    options,
  );
  const download = button("Download", async () =>
    saveFile(await read(chosen), chosen ? `${delivery.id}-${chosen}` : delivery.id),
  );
  return card("Payload", place, variants.length > 0 && select, download);
}

/** @param {Delivery} delivery @param {Reader} read */
export function curlButton(delivery, read) {
  return button("Copy as curl", async () => {
    const body = delivery.payload_size <= INLINE_BYTES ? await read() : undefined;
    const command = element("div", "command");
    const draw = () => fill(command, copyable(curlCommand(delivery, url.value, body)));
    const url = element("input", { value: "http://localhost:3000/", input: draw });
    const note = `Redacted headers, such as the signature, are left out.${body ? "" : " Download the payload first: the command reads that file."}`;
    dialog("Copy as curl", (close) => [
      element("label", {}, element("span", {}, "Send it to"), url),
      draw(),
      element("p", "quiet", note),
      element("div", "actions", button("Close", close)),
    ]);
  });
}
