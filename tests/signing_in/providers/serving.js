// A server on loopback that a test steers by `POST /test/<command>`, and that ends with the test's process.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

// It is `localhost` and the gateway is 127.0.0.1, so that a browser takes them for two sites.
export async function listen() {
  const server = createServer().listen(0, "127.0.0.1");
  server.keepAliveTimeout = 0;
  await once(server, "listening");
  return { server, base: `http://localhost:${server.address().port}` };
}

export function serve(server, commands, handle) {
  server.on("request", async (request, response) => {
    const command = request.url.match(/^\/test\/(\w+)$/)?.[1];
    if (!command) return handle(request, response);
    response.end(JSON.stringify((await commands[command](await json(request))) ?? null));
  });
  process.stdin.on("end", () => process.exit()).resume();
  console.log(server.address().port);
}

// Who is logged in at the provider.
export const visitor = (request) => request.headers.cookie?.match(/(?:^|; )user=(\w+)/)?.[1];
