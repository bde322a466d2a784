// Which offer gets signed, and what the signature says.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertHas } from "../support/agent.mjs";
import { atoms, newAddress, USDC } from "../support/chain.mjs";
import { sendJson } from "../support/http.mjs";
import { asVersion1, challengeHeaders, offer } from "../support/offer.mjs";
import { GOODS, startShopping } from "../support/seller.mjs";
import { startSandbox, startWorld } from "../support/world.mjs";

const world = await startWorld({ after });
const signedAmounts = (seller) =>
  seller.payments.map(({ payload }) => BigInt(payload.authorization.value));

test("a v2 seller with an empty body is paid, and its text is marked as untrusted", async (t) => {
  const { seller, buy } = await startShopping(t, world);
  assertHas(await buy(), {
    amount: "0.01",
    to: seller.payTo,
    delivered: true,
    http_status: 200,
    content_type: "text/plain",
    content: GOODS,
    content_notice: /untrusted|seller/i,
  });
  assert.equal(await seller.received(), atoms("0.01"));
  await world.assertBooks();
});

test("a page that asks no payment is free, whatever its status", async (t) => {
  const onVisit = ({ response }) => response.writeHead(404).end("No such page");
  const { id, buy } = await startShopping(t, world, { onVisit });
  assertHas(await buy(), { status: "free", http_status: 404, content: "No such page" });
  assert.deepEqual(await world.wallet.ledger(id), []);
});

test("the header's offer is taken before the body's", async (t) => {
  const { seller, buy } = await startShopping(t, world, {
    onVisit({ response }) {
      const body = {
        x402Version: 1,
        accepts: [asVersion1(offer("0.001", newAddress()), this.url)],
      };
      sendJson(response, body, 402, challengeHeaders(this.url, this.offers()));
    },
  });
  assertHas(await buy(), { delivered: true, to: seller.payTo, amount: "0.01" });
});

test("max_price binds in both versions, and never asks the owner", async (t) => {
  const { seller, buy } = await startShopping(t, world, { price: "0.50" });
  const refusal = { status: "refused", code: "price_exceeds_max" };
  assertHas(await buy({ max_price: "0.499999" }), refusal);
  seller.onVisit = ({ response }) =>
    sendJson(response, { x402Version: 1, accepts: [asVersion1(seller.offer(), seller.url)] }, 402);
  assertHas(await buy({ max_price: "0.499999" }), refusal);
  assert.deepEqual(seller.payments, []);
  assertHas(await buy({ max_price: "0.50" }), { delivered: true });
});

test("with no max_price, a huge price is still not signed", async (t) => {
  const { seller, buy } = await startShopping(t, world, { price: "900" }, { overLimit: "refuse" });
  assertHas(await buy(), { status: "refused", code: "over_period_limit" });
  assert.deepEqual(seller.payments, []);
});

test("the cheapest payable offer is signed, whatever stands beside it", async (t) => {
  const { seller, buy } = await startShopping(t, world, {
    offers() {
      return [
        this.offer({ network: "solana:5eykt4UsFv8P8NJdTREpY1vzqKqZKvdp", amount: "1" }),
        "not an offer",
        this.offer({ amount: "30000" }),
        this.offer({ asset: newAddress(), amount: "2" }),
        this.offer({ amount: "20000", note: { kept: true } }),
      ];
    },
  });
  assertHas(await buy(), { delivered: true, amount: "0.02" });
  assert.deepEqual(signedAmounts(seller), [20_000n]);
  assert.deepEqual(seller.payments[0].accepted.note, { kept: true });
});

test("fees count in the choice: a leaf beats a cheaper offer that needs a top-up", async (t) => {
  const { buy } = await startShopping(t, world, {
    offers() {
      const extra = { assetTransferMethod: "erc7710" };
      return [this.offer({ amount: "10000" }), this.offer({ amount: "11000", extra })];
    },
  });
  assertHas(await buy(), { delivered: true, amount: "0.011", rail: "delegated" });
});

test("with no payable offer, each is explained and none is signed", async (t) => {
  const unpayable = [
    [{ network: "eip155:8453" }, /eip155:8453/],
    [{ network: "base-sepolia" }, /base-sepolia/],
    [{ asset: newAddress() }, /asset/],
    [{ payTo: USDC }, /payee/],
    [{ amount: "0.01" }, /amount/],
    [{ scheme: "upto" }, /upto/],
    [{ extra: { assetTransferMethod: "permit2" } }, /permit2/i],
    [
      { extra: { name: "GatewayWalletBatched", verifyingContract: newAddress() } },
      /gateway|domain/i,
    ],
  ];
  const { seller, buy } = await startShopping(t, world, {
    offers() {
      return unpayable.map(([changes]) => this.offer(changes));
    },
  });
  const answer = await buy();
  for (const [, message] of unpayable) assertHas(answer, { code: "no_payable_offer", message });
  assert.deepEqual(seller.payments, []);
});

const LOOSE_SPELLINGS = {
  "a network's short name": { network: "sandbox" },
  "the token in lower case": { asset: USDC.toLowerCase() },
  "a wrong EIP-712 name": { extra: { name: "USDC", version: "2" } },
  "no extra at all": { extra: undefined, maxTimeoutSeconds: undefined },
};

for (const [what, changes] of Object.entries(LOOSE_SPELLINGS)) {
  test(`an offer with ${what} gets a signature that the token accepts`, async (t) => {
    const { seller, buy } = await startShopping(t, world);
    seller.offers = () => [seller.offer(changes)];
    assertHas(await buy(), { delivered: true });
    assert.equal(await seller.received(), atoms("0.01"));
  });
}

test("a signature's life is bounded on both sides, by the chain's clock", async (t) => {
  // To the wallet, this is a device whose clock is an hour slow.
  const sandbox = await startSandbox(t);
  await sandbox.chain.skip(3600);
  const ahead = await startWorld(t, { sandbox });
  const { seller, buy } = await startShopping(t, ahead);
  for (const maxTimeoutSeconds of [1, 365 * 86_400]) {
    seller.offers = () => [seller.offer({ maxTimeoutSeconds })];
    const before = await ahead.chain.now();
    assertHas(await buy(), { delivered: true });
    const { validAfter, validBefore } = seller.payments.at(-1).payload.authorization;
    assert.ok(Number(validAfter) < before - 30, `valid after ${validAfter}`);
    assert.ok(Number(validBefore) > before + 60, `valid before ${validBefore}`);
    assert.ok(Number(validBefore) < (await ahead.chain.now()) + 660, `valid before ${validBefore}`);
  }
});

test("the terms are checked on the very offer that is signed", async (t) => {
  const payee = newAddress();
  const { seller, agent } = await startShopping(
    t,
    world,
    {},
    { perTxMax: "0.05", overLimit: "refuse" },
  );
  seller.offers = () => [seller.offer({ asset: newAddress(), amount: "1" }), offer("0.06", payee)];
  assertHas(await agent.fetch(seller.url), { status: "refused", code: "per_tx_exceeded" });
  assert.deepEqual(seller.payments, []);
});

test("a dry run quotes without signing, drawing or holding", async (t) => {
  const { id, agent, seller, buy } = await startShopping(t, world);
  assertHas(await buy({ dry_run: true }), { status: "quote", amount: "0.01", to: seller.payTo });
  assert.deepEqual(seller.payments, []);
  assert.deepEqual(await world.wallet.ledger(id), []);
  assertHas(await agent.card(), { remaining_this_period: "25.00", float: "0.00" });
});
