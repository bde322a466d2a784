// Progress and cancellation, in both eras of the protocol, by HTTP and through the bridge.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { assertHas, bearer } from "./support/agent.mjs";
import { atoms, newAddress } from "./support/chain.mjs";
import { bridgeFor, open, SDKS } from "./support/clients.mjs";
import { sendJson } from "./support/http.mjs";
import { RELAYER_SEND } from "./support/proxy.mjs";
import { until } from "./support/wait.mjs";
import { weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const { wallet, chain, proxy, issue, assertBooks } = await startWorld({ after }, { proxied: true });

const WAYS = Object.entries(SDKS).flatMap(([name, sdk]) => [
  [`${name} by HTTP`, sdk, (card) => new sdk.Http(new URL(card.url))],
  [`${name} through the bridge`, sdk, (card) => new sdk.Stdio(bridgeFor(wallet, card.token))],
]);
const pay = (to, more) => ({ name: "pay", arguments: { to, amount: "2", ...more } });

const post = (card, message, signal) =>
  fetch(wallet.mcpUrl, {
    method: "POST",
    headers: {
      ...bearer(card.token),
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
    },
    body: JSON.stringify({ jsonrpc: "2.0", ...message }),
    signal,
  });

/** Holds a payment at the relayer's quote, the last step before its signature. */
async function holdBeforeSigning(t, card, startCall) {
  await card.agent.pay(newAddress(), "0.01");
  const held = [];
  const stopHolding = proxy.intercept("relayer_estimate7710Transaction", (it) => held.push(it));
  t.after(stopHolding);
  const call = startCall();
  await until("the quote to be asked for", () => held.length);
  const release = async () => {
    stopHolding();
    for (const { response, forward } of held) sendJson(response, await forward());
  };
  return { call, release };
}

async function assertCancelPaysNothing(t, card, startCall) {
  const [payee, cancel] = [newAddress(), new AbortController()];
  const { call, release } = await holdBeforeSigning(t, card, () => startCall(payee, cancel.signal));
  const sends = proxy.count(RELAYER_SEND);
  cancel.abort();
  await assert.rejects(call);
  await until(
    "the payment to fail",
    async () => (await wallet.ledger(card.id))[0].state === "failed",
  );
  await release();
  assertHas(await card.agent.pay(newAddress(), "1"), { status: "confirmed" });
  assert.equal(proxy.count(RELAYER_SEND), sends + 1);
  assert.equal(await chain.balance(payee), 0n);
  assertHas(await card.agent.card(), { held: "0.00" });
}

for (const [way, sdk, transportFor] of WAYS) {
  test(`${way} cancels before the signature, and pays nothing`, async (t) => {
    const card = await issue(weekly("10"));
    const client = await open(t, sdk, transportFor(card));
    await assertCancelPaysNothing(t, card, (to, signal) => sdk.call(client, pay(to), { signal }));
  });
}

test("a closed connection cancels in an older revision too", async (t) => {
  const card = await issue(weekly("10"));
  await assertCancelPaysNothing(t, card, (to, signal) =>
    post(card, { id: 1, method: "tools/call", params: pay(to) }, signal),
  );
  await assertBooks();
});

test("a cancellation reaches neither another card's call nor another id", async (t) => {
  const [card, other, payee] = [await issue(weekly("10")), await issue(weekly("1")), newAddress()];
  const start = () => post(card, { id: 7, method: "tools/call", params: pay(payee) });
  const { call, release } = await holdBeforeSigning(t, card, start);
  const cancel = (requestId) => ({ method: "notifications/cancelled", params: { requestId } });
  assert.equal((await post(other, cancel(7))).status, 202);
  await post(card, cancel(8));
  await release();
  assertHas((await (await call).json()).result.structuredContent, { status: "confirmed" });
  assert.equal(await chain.balance(payee), atoms("2"));
});

test("a quick call is plain JSON even when it asks for progress", async () => {
  const params = { name: "history", _meta: { progressToken: 1 } };
  const answer = await post(await issue(weekly("1")), { id: 1, method: "tools/call", params });
  assert.equal(answer.headers.get("content-type"), "application/json");
});

describe("a wait for the owner", { concurrency: true }, () => {
  for (const [way, sdk, transportFor] of WAYS) {
    test(`sends rising progress to ${way}, then the outcome`, async (t) => {
      const card = await issue(weekly("10", { perTxMax: "1" }));
      const client = await open(t, sdk, transportFor(card));
      const seen = [];
      const onprogress = ({ progress }) => seen.push(progress);
      const call = sdk.call(client, pay(newAddress()), { onprogress });
      await until("two reports", () => seen.length > 1);
      assert.ok(seen[1] > seen[0]);
      await wallet.run(["deny", (await wallet.ledger(card.id))[0].payment_id]);
      assertHas((await call).structuredContent, { status: "denied" });
    });
  }

  test("ends inside the client's 60 seconds, however long was asked for", async () => {
    const { agent } = await issue(weekly("10", { perTxMax: "1" }));
    const answer = await agent.pay(newAddress(), "2", { wait_seconds: 600 });
    assertHas(answer, { status: "approval_required" });
  });
});
