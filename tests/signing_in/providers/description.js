// Replies that are held to GitHub's published OpenAPI description.
import { readFileSync } from "node:fs";
import Ajv from "ajv";
import addFormats from "ajv-formats";

const file = new URL("node_modules/@octokit/openapi/generated/api.github.com.json", import.meta.url);
const description = JSON.parse(readFileSync(file, "utf8"));
const ajv = addFormats(new Ajv({ strict: false }));
// The description gives these once for the whole API, and not with each operation.
const GENERAL_ERRORS = [401, 403, 429, 500];
const BLANKS = { string: "x", integer: 1, number: 1, boolean: false, array: [] };
const FORMATS = { uri: "https://example.com/", "date-time": "2027-01-02T08:00:00Z", email: "a@example.com" };

const resolve = (node) => node?.$ref?.split("/").slice(1).reduce((within, name) => within[name], description) ?? node;

// OpenAPI 3.0 as JSON Schema, in which `nullable` needs a `type`.
function plain(node) {
  if (Array.isArray(node)) return node.map(plain);
  if (typeof node !== "object" || node === null) return node;
  if (node.$ref) return plain(resolve(node));
  const entries = Object.entries(node).filter(([name]) => !["example", "nullable", "discriminator"].includes(name));
  const schema = Object.fromEntries(entries.map(([name, value]) => [name, plain(value)]));
  return node.nullable === true ? { anyOf: [schema, { type: "null" }] } : schema;
}

// Of alternatives the first is taken, but for `GET /user`, whose public form is its last.
function shape(reference) {
  const schema = resolve(reference);
  if (schema.discriminator) return shape(schema.oneOf.at(-1));
  if (schema.oneOf ?? schema.anyOf) return shape((schema.oneOf ?? schema.anyOf)[0]);
  if (!schema.allOf) return schema;
  const parts = schema.allOf.map(shape);
  const properties = Object.assign({}, ...parts.map((part) => part.properties));
  return { type: "object", properties, required: parts.flatMap((part) => part.required ?? []) };
}

// Adds what is required and does not matter here. A field that is not described is refused.
function complete(reference, given) {
  const schema = shape(reference);
  if (Array.isArray(given)) return given.map((item) => complete(schema.items, item));
  if (given === null) return given;
  if (schema.type !== "object") return given ?? schema.enum?.[0] ?? FORMATS[schema.format] ?? BLANKS[schema.type];
  const field = (name) => {
    if (!schema.properties?.[name]) throw new Error(`GitHub describes no field ${name}`);
    return [name, complete(schema.properties[name], given?.[name])];
  };
  return Object.fromEntries([...(schema.required ?? []), ...Object.keys(given ?? {})].map(field));
}

const validators = new Map();

// The JSON text of a reply. Throws if the operation, the status or the body is not as described.
export function describedReply(method, path, status, given) {
  const described = resolve(description.paths[path][method.toLowerCase()].responses[status]);
  const general = GENERAL_ERRORS.includes(status) ? description.components.schemas["basic-error"] : undefined;
  const schema = described?.content["application/json"].schema ?? general;
  if (!validators.has(schema)) validators.set(schema, ajv.compile(plain(schema)));
  // JavaScript has no number for an id past 2^53, so its digits are put in afterwards.
  const marked = JSON.stringify(complete(schema, given), (_, value) => (typeof value === "bigint" ? `#${value}#` : value));
  const [text, validate] = [marked.replaceAll(/"#(\d+)#"/g, "$1"), validators.get(schema)];
  if (!validate(JSON.parse(text))) throw new Error(`${method} ${path}: ${ajv.errorsText(validate.errors)}`);
  return text;
}
