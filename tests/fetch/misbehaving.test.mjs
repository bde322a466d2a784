// Sellers that take a signature and then fail. None gets a second.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertHas } from "../support/agent.mjs";
import { atoms } from "../support/chain.mjs";
import { GOODS, PAST_A_SIGNATURE_SECS, Seller, startShopping } from "../support/seller.mjs";
import { atOnce, until } from "../support/wait.mjs";
import { weekly } from "../support/wallet.mjs";
import { startWorld } from "../support/world.mjs";

const world = await startWorld({ after });
const { wallet, chain, assertBooks } = world;

const FAILURES = {
  "answers 500": (_, { response }) => response.writeHead(500).end("Something broke"),
  "answers 402 again": (seller, visit) => seller.challenge(visit, { error: "settlement_pending" }),
  "hangs up": (_, { response }) => response.destroy(),
};

for (const [what, fail] of Object.entries(FAILURES)) {
  test(`a seller that settles and ${what} is paid once, and shown as not delivered`, async (t) => {
    const { id, agent, seller, buy } = await startShopping(t, world, {
      async onPayment(visit) {
        await this.settle(visit.payment);
        fail(this, visit);
      },
    });
    const answer = await buy({ wait_seconds: 10 });
    assertHas(answer, { delivered: false });
    assertHas(await agent.outcome(answer.payment_id), { status: "confirmed", delivered: false });

    await assertBooks();
    const row = (await wallet.ledger(id)).find(({ kind }) => kind === "fetch");
    assertHas(row, { status: "confirmed", delivered: false });
    assertHas(await buy(), { payment_id: answer.payment_id, delivered: false });
    assert.equal(seller.payments.length, 1);
    assert.equal(await seller.received(), atoms("0.01"));
  });

  test(`a seller that keeps the signature and ${what} gets no other from retries`, async (t) => {
    const { agent, seller, buy } = await startShopping(t, world);
    seller.onPayment = (visit) => fail(seller, visit);
    const { payment_id } = await buy({ wait_seconds: 0 });
    await until("the signature", () => seller.payments[0]);
    for (let retry = 0; retry < 3; retry++) {
      assertHas(await buy({ wait_seconds: 1 }), { status: "pending", payment_id });
    }
    assert.equal(seller.payments.length, 1);
    assertHas(await agent.card(), { held: "0.01" });

    // It settles long after it said no.
    assertHas(await seller.settle(seller.payments[0]), { success: true });
    assertHas(await agent.outcome(payment_id), { status: "confirmed", delivered: false });
    await assertBooks();
  });
}

test("a host that gives up on a slow seller's call, and retries, gets the same purchase", async (t) => {
  const { id, agent, seller, buy } = await startShopping(t, world, { onPayment() {} });
  const { transport } = agent.client;
  const send = t.mock.method(transport, "send");
  const patience = new AbortController();
  const call = { name: "paid_fetch", arguments: { url: `${seller.url}/goods` } };
  const givenUp = assert.rejects(
    agent.client.callTool(call, undefined, { signal: patience.signal }),
  );
  const visit = await until("the signature", () => seller.visits.find(({ payment }) => payment));
  patience.abort();
  await givenUp;
  const cancellation = send.mock.calls.at(-1);
  assertHas(cancellation.arguments[0], { method: "notifications/cancelled" });
  await cancellation.result;
  const { payment_id } = (await wallet.ledger(id)).find(({ kind }) => kind === "fetch");

  delete seller.onPayment;
  await seller.onPayment(visit);
  await assertBooks();
  assertHas(await buy(), { payment_id, content: GOODS });
  assert.equal(seller.payments.length, 1);
});

test("kill -9 while the seller holds the signature, and a retry, end in one payment", async (t) => {
  const { seller, buy } = await startShopping(t, world, { onPayment() {} });
  const lostCall = assert.rejects(buy());
  const payment = await until("the signature", () => seller.payments[0]);
  await wallet.stop();
  await seller.settle(payment);
  await lostCall;

  delete seller.onPayment;
  await wallet.start();
  await buy();
  await assertBooks();
  assert.equal(seller.payments.length, 1);
  assert.equal(await seller.received(), atoms("0.01"));
});

test("36 parallel calls, some challenged twice, make 36 signatures", async (t) => {
  let arrived = 0;
  const { seller, agent } = await startShopping(t, world, {
    async onPayment(visit) {
      await this.settle(visit.payment);
      if (++arrived > 34) this.challenge(visit, { error: "try again" });
      else this.deliver(visit);
    },
  });
  await atOnce(36, (index) => agent.fetch(`${seller.url}/${index}`));
  await assertBooks();
  assert.equal(seller.payments.length, 36);
  assert.equal(await seller.received(), atoms("0.36"));
});

test("a gate that reads only the old header gets the same signature under that name", async (t) => {
  const { seller, buy } = await startShopping(t, world, {
    onPayment(visit) {
      if (!visit.headers["x-payment"]) return this.challenge(visit);
      return Seller.prototype.onPayment.call(this, visit);
    },
  });
  assertHas(await buy(), { delivered: true, content: GOODS });
  assert.equal(seller.payments.length, 1);
});

test("a gate that reads neither header is told apart from a refusal", async (t) => {
  const { seller, buy } = await startShopping(t, world, { onPayment: Seller.prototype.challenge });
  assertHas(await buy(), { delivered: false, message: /PAYMENT-SIGNATURE.*X-PAYMENT/ });
  assert.equal(seller.payments.length, 1);
  await seller.settle(seller.payments[0]);
});

test("with payment-identifier, a lost answer is asked for again with the same payment", async (t) => {
  const extensions = { "payment-identifier": { info: { required: true } } };
  const { seller, buy } = await startShopping(t, world, {
    onVisit(visit) {
      this.challenge(visit, { extensions });
    },
    async onPayment({ payment, response }) {
      this.onPayment = this.deliver;
      await this.settle(payment);
      response.destroy();
    },
  });
  assertHas(await buy(), { delivered: true, content: GOODS });
  const [first, again] = seller.visits.map(({ payment }) => payment).filter(Boolean);
  assert.deepEqual(again, first);
  assert.equal(await seller.received(), atoms("0.01"));
});

test("an idempotency key gives the bought content again, with no request", async (t) => {
  const { seller, buy } = await startShopping(t, world);
  const { payment_id } = await buy({ idempotency_key: "report-1" });
  const visits = seller.visits.length;
  assertHas(await buy({ idempotency_key: "report-1" }), { payment_id, content: GOODS });
  assertHas(await buy({ idempotency_key: "report-1", method: "POST" }), {
    code: "idempotency_conflict",
  });
  assert.equal(seller.visits.length, visits);
});

test("an unused signature is held until it expires, with the seller's reason", async (t) => {
  const { agent, seller, buy } = await startShopping(t, world, {
    onPayment(visit) {
      this.challenge(visit, { error: "invalid_exact_evm_signature" });
    },
  });
  const answer = await buy({ wait_seconds: 0 });
  await until("the seller's reason", async () =>
    /invalid_exact_evm_signature/.test((await agent.check(answer.payment_id)).message),
  );
  assertHas(await agent.check(answer.payment_id), { status: "pending", delivered: false });
  const { remaining_this_period } = await agent.card();

  await chain.skip(PAST_A_SIGNATURE_SECS);
  assertHas(await agent.outcome(answer.payment_id), { status: "failed" });
  const card = await agent.card();
  assert.equal(atoms(card.remaining_this_period), atoms(remaining_this_period) + atoms("0.01"));
  assertHas(await seller.settle(seller.payments[0]), { success: false });
  await assertBooks();
});

test("repeated failures pause that seller, and no other", async (t) => {
  const honest = await Seller.start(t, world);
  const broken = await Seller.start(t, world, {
    async onPayment({ payment, response }) {
      await this.settle(payment);
      response.writeHead(500).end();
    },
  });
  const { agent } = await world.issue(weekly("25", { hosts: [honest.host, broken.host] }));
  const codes = [];
  for (let page = 0; page < 8; page++)
    codes.push((await agent.fetch(`${broken.url}/${page}`)).code);

  const tried = codes.indexOf("seller_paused");
  assert.ok(tried > 1, `the codes were ${codes}`);
  assert.deepEqual(new Set(codes.slice(tried)), new Set(["seller_paused"]));
  assert.equal(broken.payments.length, tried);
  assertHas(await agent.fetch(honest.url), { delivered: true });
});
