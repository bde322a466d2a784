// The official clients, of both generations, against the real binary.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import * as current from "@modelcontextprotocol/client";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OlderHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { Agent, assertHas, bearer, CLIENT_INFO } from "./support/agent.mjs";
import { atoms, newAddress } from "./support/chain.mjs";
import { weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const STATELESS = "2026-07-28";
const HANDSHAKES = ["2025-03-26", "2025-06-18", "2025-11-25"];
/** A new tool must be added here by someone who has checked that it cannot widen a card. */
const HARMLESS_TOOLS = [
  "card",
  "card_credentials",
  "check_payment",
  "discover",
  "execute",
  "fiat_pay",
  "history",
  "issue_subcard",
  "paid_fetch",
  "pay",
  "revoke_subcard",
];

const { wallet, chain, issue } = await startWorld({ after });

const overHttp = (Transport) => (card) =>
  new Transport(new URL(wallet.mcpUrl), { requestInit: { headers: bearer(card.token) } });
const older = () => new OlderClient(CLIENT_INFO);
const newer = (options) => () => new current.Client(CLIENT_INFO, options);
const stateless = newer({ versionNegotiation: { mode: { pin: STATELESS } } });
const newerHttp = overHttp(current.StreamableHTTPClientTransport);

const CONNECTIONS = [
  ["the 1.x client over HTTP", older, overHttp(OlderHttp)],
  ["the 1.x client with only the card's URL", older, (card) => new OlderHttp(new URL(card.url))],
  ...HANDSHAKES.map((revision) => [
    `the 2.x client on ${revision}`,
    newer({ supportedProtocolVersions: [revision] }),
    newerHttp,
    revision,
  ]),
  [`the 2.x client on ${STATELESS}`, stateless, newerHttp, STATELESS],
  [
    "the 2.x client left to negotiate",
    newer({ versionNegotiation: { mode: "auto" } }),
    newerHttp,
    STATELESS,
  ],
];

for (const [name, newClient, transportFor, revision] of CONNECTIONS) {
  test(`${name} reads its card, pays, and finds the payment again`, async (t) => {
    const client = newClient();
    t.after(() => client.close());
    await client.connect(transportFor(await issue(weekly("10"))));
    if (revision) assert.equal(client.getNegotiatedProtocolVersion(), revision);
    await client.listTools();
    const agent = new Agent(client);
    const payee = newAddress();

    assertHas(await agent.card(), { status: "active", account: wallet.account });
    const { payment_id, tx, status } = await agent.pay(payee, "1.50");
    assert.equal(status, "confirmed");
    assert.equal(await chain.balance(payee), atoms("1.50"));
    assertHas(await agent.check(payment_id), { status, tx, to: payee, amount: "1.50" });
    assertHas((await agent.call("history")).payments[0], { payment_id });
  });
}

test("the ledger names the client that asked", async (t) => {
  const card = await issue(weekly("10"));
  const client = stateless();
  t.after(() => client.close());
  await client.connect(newerHttp(card));
  await new Agent(client).pay(newAddress(), "1");
  assertHas((await wallet.ledger(card.id))[0], { client: /^test-agent/ });
});

test("the live tool list holds nothing that can approve or widen", async () => {
  const { agent } = await issue(weekly("10"));
  const { tools } = await agent.client.listTools();
  const names = tools.map(({ name }) => name);
  assert.ok(names.includes("pay") && names.includes("paid_fetch"), `only ${names}`);
  assert.deepEqual(
    names.filter((name) => !HARMLESS_TOOLS.includes(name)),
    [],
  );
  const argumentNames = tools.flatMap(({ inputSchema }) =>
    Object.keys(inputSchema.properties ?? {}),
  );
  assert.doesNotMatch(argumentNames.join(), /approv|passphrase|freeze|allowance|override|force/i);
});

test("the owner's commands are not tools, and a request that waits stays waiting", async () => {
  const { id, agent } = await issue(weekly("10", { perTxMax: "1" }));
  const payee = newAddress();
  const { payment_id } = await agent.pay(payee, "2", { wait_seconds: 0 });
  for (const name of ["approve", "confirm", "unfreeze", "rotate", "reveal", "set_limits"]) {
    const call = agent.client.callTool({ name, arguments: { payment_id, card: id, amount: "2" } });
    assert.ok(await call.then(({ isError }) => isError, Boolean), `${name} was accepted`);
  }
  assertHas(await agent.check(payment_id), { status: "approval_required" });
  assert.equal(await chain.balance(payee), 0n);
});

test("every schema is a flat object, which all hosts accept", async () => {
  const { agent } = await issue(weekly("10"));
  for (const tool of (await agent.client.listTools()).tools) {
    assert.ok(tool.description, `${tool.name} has no description`);
    for (const schema of [tool.inputSchema, tool.outputSchema]) {
      assertHas(schema, { type: "object", oneOf: undefined, anyOf: undefined, allOf: undefined });
    }
  }
});

test("an answer comes as structured content and as the same JSON in text", async () => {
  const { agent } = await issue(weekly("10"));
  const calls = [{ name: "card" }, { name: "pay", arguments: { to: newAddress(), amount: "1" } }];
  for (const call of calls) {
    const { content, structuredContent } = await agent.client.callTool(call);
    assert.deepEqual(JSON.parse(content[0].text), structuredContent);
  }
});

test("a connected client keeps working across a restart of the wallet", async () => {
  const { id, agent } = await issue(weekly("10"));
  await wallet.restart();
  assertHas(await agent.card(), { card_id: id, status: "active" });
});
