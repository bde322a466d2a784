// What the MCP port refuses, and who may hold the port and the data folder.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { after, test } from "node:test";
import { assertHas, bearer } from "./support/agent.mjs";
import { listen } from "./support/http.mjs";
import { temporaryFolder } from "./support/process.mjs";
import { atOnce } from "./support/wait.mjs";
import { Cli, weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const MIB = 1024 * 1024;
const CARD_CALL = JSON.stringify({
  jsonrpc: "2.0",
  id: 1,
  method: "tools/call",
  params: { name: "card", arguments: {} },
});

const { wallet, issue, sandboxUrl } = await startWorld({ after });
const { token, agent } = await issue(weekly("10"));
const { port } = new URL(wallet.mcpUrl);

/** Gives the HTTP status of a good call, changed as told. */
async function statusOf({ url = wallet.mcpUrl, method = "POST", body = CARD_CALL, ...headers }) {
  const all = {
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
    ...bearer(token),
    ...headers,
  };
  const present = Object.fromEntries(Object.entries(all).filter(([, value]) => value));
  const sent = request(url, { method, headers: present, agent: false });
  sent.end(method === "POST" ? body : undefined);
  const [response] = await once(sent, "response");
  // The server may hang up on a body that it will not read.
  sent.on("error", () => {});
  response.resume();
  return response.statusCode;
}

const under = (path) => new URL(path, wallet.mcpUrl).href;

test("the wallet publishes 127.0.0.1, and serves a plain call there", async () => {
  assert.equal(wallet.mcpUrl, `http://127.0.0.1:${port}/mcp`);
  assert.equal(await statusOf({}), 200);
  assert.equal(await statusOf({ host: `localhost:${port}` }), 200);
});

test("a call gets the same answer whether or not it takes the short way", async () => {
  const answer = async (params, accept) => {
    const headers = { "content-type": "application/json", "mcp-protocol-version": "2025-11-25" };
    const body = JSON.stringify({ jsonrpc: "2.0", id: "a", method: "tools/call", params });
    const response = await fetch(wallet.mcpUrl, {
      method: "POST",
      headers: { ...headers, accept, ...bearer(token) },
      body,
    });
    return [response.status, response.headers.get("content-type"), await response.json()];
  };
  for (const params of [
    { name: "history" },
    { name: "history", arguments: null },
    { name: "pay", arguments: { to: "nobody" } },
    { name: "no such tool", arguments: {} },
    ["history", {}],
  ]) {
    const long = await answer(params, "text/event-stream, application/json");
    assert.deepEqual(await answer(params, "application/json, text/event-stream"), long);
  }
});

test("a foreign Host is refused", async () => {
  for (const host of ["shop.example", `shop.example:${port}`, `127.0.0.1.shop.example:${port}`]) {
    assert.equal(await statusOf({ host }), 403, host);
    assert.equal(await statusOf({ host, url: under(`/c/${token}/mcp`) }), 403, host);
  }
});

test("any web page's Origin is refused", async () => {
  for (const origin of [
    "https://shop.example",
    "null",
    "http://localhost:3000",
    under("/").slice(0, -1),
  ]) {
    assert.equal(await statusOf({ origin }), 403, origin);
    assert.equal(await statusOf({ origin, url: under(`/c/${token}/mcp`) }), 403, origin);
  }
});

test("long headers are refused", async () => {
  assert.equal(await statusOf({ padding: "x".repeat(60_000) }), 200);
  assert.equal(await statusOf({ padding: "x".repeat(200_000) }), 431);
});

test("connections beyond 1,000 wait their turn, and the owner does not", async (t) => {
  const idle = [];
  const hangUp = () => idle.map((socket) => socket.destroy());
  t.after(hangUp);
  while (idle.length < 1_000) {
    idle.push(connect(Number(port), "127.0.0.1"));
    await once(idle.at(-1), "connect");
  }
  let status;
  const queued = statusOf({}).then((answer) => {
    status = answer;
  });
  assertHas(await wallet.status(), { problems: [] });
  const { stdout } = await wallet.attempt(["doctor"]);
  assert.match(stdout, /1,000 connections/);
  assert.equal(status, undefined);
  hangUp();
  await queued;
  assert.equal(status, 200);
});

test("a body may be 1 MiB and no more, with or without a stated length", async () => {
  assert.equal(await statusOf({ body: CARD_CALL.padEnd(MIB) }), 200);
  const body = CARD_CALL.padEnd(MIB + 1);
  assert.equal(await statusOf({ body }), 413);
  assert.equal(await statusOf({ body, "transfer-encoding": "chunked" }), 413);
});

test("a missing or bad token is refused", async () => {
  for (const authorization of ["", "Bearer", `Bearer ${token}0`, `Bearer ${token.slice(0, -1)}`]) {
    assert.equal(await statusOf({ authorization }), 401);
  }
  assert.equal(await statusOf({ authorization: "", url: under("/c/nonsense/mcp") }), 401);
});

test("a flood of bad tokens does not lock out a good one", async () => {
  for (let wave = 0; wave < 10; wave++) {
    const flood = atOnce(100, (index) => statusOf(bearer(`wrong-${wave}-${index}`)));
    assertHas(await agent.card(), { status: "active" });
    for (const status of await flood) assert.ok([401, 429].includes(status), `got ${status}`);
  }
  assert.equal(await statusOf({}), 200);
});

test("an unknown path is a true 404, and a body that is not JSON a client error", async () => {
  assert.equal(await statusOf({ url: under("/nothing"), method: "GET" }), 404);
  assert.match(String(await statusOf({ body: "{" })), /^4/);
});

test("a card over its call rate is told so, and other cards go on", async (t) => {
  const { issue } = await startWorld(t, { rateLimit: 20 });
  const [busy, calm] = [await issue(weekly("1")), await issue(weekly("1"))];
  const answers = await atOnce(100, () => busy.agent.card());
  assert.ok(answers.some(({ status }) => status === "active"));
  assert.ok(answers.some(({ code }) => code === "too_many_requests"));
  // A check that is turned away must not read as a payment that was.
  const check = await busy.agent.check("pay_0000000000000001");
  assertHas(check, { status: "pending", code: "too_many_requests", message: /do not pay again/ });
  assertHas(await calm.agent.card(), { status: "active" });
});

test("a taken port gets a message that names it and the way out", async (t) => {
  const taken = await listen(t, (_, response) => response.end());
  const args = ["serve", "--sandbox-url", sandboxUrl, "--port", String(taken.port)];
  const { message } = await new Cli(temporaryFolder()).refusal(args);
  assert.match(message, new RegExp(`${taken.port}.*--port`, "s"));
});

test("a second instance on one data folder is turned away, and the first goes on", async () => {
  const args = ["serve", "--sandbox-url", sandboxUrl, "--port", "0"];
  assertHas(await wallet.refusal(args), { message: /already (running|open)|another/i });
  assertHas(await wallet.status(), { mcp_url: wallet.mcpUrl });
  assertHas(await agent.card(), { status: "active" });
});

test("with no wallet running, a command says how to start one", async () => {
  assertHas(await new Cli(temporaryFolder()).refusal(["status"]), { message: /purser serve/ });
});
