// What an auditor takes away: checkpoints, the key that verifies them, bundles and the export.

import { withQuery } from "../lib/address.js";
import { getText, may, scope, send } from "../lib/api.js";
import { element, fill, saveFile } from "../lib/dom.js";
import { form } from "../lib/form.js";
import { count } from "../lib/format.js";
import { list } from "../lib/list.js";
import { block, button, card, code, copyable, heading, notice } from "../lib/parts.js";

/** @param {string} checkpoint */
function downloader(checkpoint) {
  return button("Download", () => saveFile(checkpoint, `${checkpoint.split("\n")[1]}.checkpoint`));
}

/** @type {Column<{ size: number, checkpoint: string }>[]} */
const STORED = [
  ["Events", (own) => count(own.size)],
  ["Root", (own) => own.checkpoint.split("\n")[2], "mono clipped wide"],
  ["", (own) => downloader(own.checkpoint), "number"],
];

function bundleCard() {
  /** @type {Field[]} */
  const fields = [
    { name: "since", label: "Since", kind: "time" },
    { name: "until", label: "Until", kind: "time" },
    { name: "source", label: "Source" },
    { name: "event_type", label: "Event type" },
    {
      name: "payloads",
      label: "With the payloads, as a read on record",
      kind: "check",
      when: () => may("read_payloads"),
    },
  ];
  /** @param {Query} values */
  const submit = ({ payloads, ...given }) => {
    const filter = { ...given, tenant: scope().tenant };
    if (!Object.values(filter).some(Boolean)) throw new Error("pick a tenant in the menu, or narrow it here");
    element("a", { href: withQuery("/v1/bundle", { ...filter, payloads }), download: true }).click();
  };
  const about = element("p", "quiet", "Events with their proofs, for ", code("hookledger verify --bundle"), ".");
  const beside =
    may("read_whole_log") &&
    element("a", { class: "button", href: "/v1/export", download: true }, "Export the whole log");
  return card("Bundle", [about, form({ fields, action: "Download a bundle", submit, beside })]);
}

function comparisonCard() {
  const outcome = element("div");
  /** @param {Settings} values */
  const submit = async ({ checkpoint }) => {
    fill(outcome, null);
    const proof = await send("POST", "/v1/consistency", `${checkpoint.trim()}\n`);
    const save = button("Download the proof", () =>
      saveFile(JSON.stringify(proof), `${proof.from}-${proof.to}.proof.json`),
    );
    const says = `The gateway says that its ${count(proof.to)} events begin with those ${count(proof.from)}. `;
    fill(
      outcome,
      element(
        "div",
        "stack",
        notice("good", says, "Check its proof with ", code("hookledger verify --proof"), "."),
        element("div", "actions", save),
      ),
    );
  };
  /** @type {Field[]} */
  const fields = [{ name: "checkpoint", label: "A checkpoint that you kept", kind: "area", required: true }];
  return card(
    "Compare with an earlier checkpoint",
    element("div", "stack", form({ fields, action: "Compare", submit }), outcome),
  );
}

/** @type {View} */
export async function evidence(visit) {
  const listing = {
    url: "/v1/checkpoints",
    title: "Stored checkpoints",
    columns: STORED,
    ifEmpty: "None has been stored yet.",
  };
  const [checkpoint, key, stored] = await Promise.all([
    getText("/v1/checkpoint"),
    getText("/v1/checkpoint/key"),
    may("read_whole_log") && list(visit, listing),
  ]);
  const signed = [
    card("Checkpoint of the log as it is now", block(checkpoint.trim()), downloader(checkpoint)),
    card("Verifier key", copyable(key.trim())),
  ];
  return [
    heading(
      "Evidence",
      "Keep a checkpoint where the gateway's operators cannot reach. It shows any later change to what it covers.",
    ),
    element("div", "halves", element("div", "stack", signed), element("div", "stack", bundleCard(), comparisonCard())),
    stored,
  ];
}
