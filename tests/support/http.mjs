// Loopback servers for tests.
import { once } from "node:events";
import { createServer } from "node:http";

/**
 * Serves on a free loopback port until `scope` ends.
 * @param {import("./process.mjs").Scope} scope
 * @param {import("node:http").RequestListener} handler
 */
export async function listen(scope, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  // On a loaded machine, closing an idle connection races with the next request on it.
  server.keepAliveTimeout = 0;
  await once(server, "listening");
  scope.after(() => {
    server.close();
    server.closeAllConnections();
  });
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { port, host: `127.0.0.1:${port}`, url: `http://127.0.0.1:${port}` };
}

/**
 * @param {import("node:http").ServerResponse} response
 * @param {unknown} body
 */
export function sendJson(response, body, status = 200, headers = {}) {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify(body));
}

/**
 * @param {string} url
 * @param {unknown} body
 * @returns {Promise<any>}
 */
export async function postJson(url, body) {
  const headers = { "content-type": "application/json" };
  return (await fetch(url, { method: "POST", headers, body: JSON.stringify(body) })).json();
}
