// The peer: verifies GitHub's signature and commits one row per delivery before it answers.
import { Buffer } from "node:buffer";
import crypto from "node:crypto";
import process from "node:process";
import Fastify from "fastify";
import pg from "pg";

const [port, databasePort, secret] = process.argv.slice(2);
const database = new pg.Pool({ host: "127.0.0.1", port: Number(databasePort), user: "postgres", max: 32 });
const STORE = "INSERT INTO webhooks (guid, event_type, payload) VALUES ($1, $2, $3) ON CONFLICT (guid) DO NOTHING";

function isSigned(payload, header = "") {
  const claimed = Buffer.from(header.slice("sha256=".length), "hex");
  const actual = crypto.createHmac("sha256", secret).update(payload).digest();
  return claimed.length === actual.length && crypto.timingSafeEqual(claimed, actual);
}

async function receive(request, reply) {
  const { "x-github-delivery": guid, "x-github-event": eventType, "x-hub-signature-256": signature } = request.headers;
  if (!isSigned(request.body, signature)) {
    return reply.status(401).send();
  }
  // A named query is prepared once on each connection.
  await database.query({ name: "store", text: STORE, values: [guid, eventType, request.body] });
  return reply.status(202).send();
}

await database.query(`CREATE TABLE webhooks (
  position bigserial PRIMARY KEY,
  guid text UNIQUE NOT NULL,
  event_type text,
  payload bytea
)`);

await Fastify()
  .addContentTypeParser("application/json", { parseAs: "buffer" }, (request, bytes, keep) => keep(null, bytes))
  .post("/webhook", receive)
  .get("/stored", async () => (await database.query("SELECT count(*) FROM webhooks")).rows[0].count)
  .listen({ port: Number(port), host: "127.0.0.1" });
