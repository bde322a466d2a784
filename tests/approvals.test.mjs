// Payments beyond a card's terms, and the owner's answer to them.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertHas } from "./support/agent.mjs";
import { atoms, newAddress } from "./support/chain.mjs";
import { atOnce, until } from "./support/wait.mjs";
import { PASSPHRASE, weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const shared = await startWorld({ after });

/** A new card, which is asked to pay `amount` over its limit of 1 a payment. */
async function overTheLimit(amount, world = shared) {
  const card = await world.issue(weekly("10", { perTxMax: "1" }));
  const payee = newAddress();
  const waiting = async () =>
    (await world.wallet.approvals()).filter(({ card_id }) => card_id === card.id);
  return {
    ...world,
    ...card,
    payee,
    waiting,
    received: () => world.chain.balance(payee),
    request: () => until("a request", async () => (await waiting())[0]),
    pay: (more) => card.agent.pay(payee, amount, { wait_seconds: 0, ...more }),
  };
}

test("an approval pays while the call waits, from the allowance and not the budget", async () => {
  const { wallet, agent, payee, pay, request, received, assertBooks } = await overTheLimit("5");
  const call = pay({ wait_seconds: 45, memo: "Dataset" });
  const approval = await request();
  assertHas(approval, { amount: "5.00", to: payee, memo: "Dataset", needs_passphrase: false });
  assert.deepEqual(
    approval.reasons.map(({ code }) => code),
    ["per_tx_exceeded"],
  );
  assert.equal(await received(), 0n);

  await wallet.approve(approval.payment_id);
  assertHas(await call, { status: "confirmed", payment_id: approval.payment_id });
  assert.equal(await received(), atoms("5"));
  assertHas((await assertBooks())[0], { approved_by: "command_line" });
  assertHas(await wallet.status(), { allowance: "25.00", allowance_remaining: "19.99" });
  assertHas(await agent.card(), { remaining_this_period: "10.00" });
});

test("above the allowance, the owner's key pays and the allowance stays as it was", async () => {
  const { wallet, agent, pay, request, received, assertBooks } = await overTheLimit("100");
  const { allowance_remaining } = await wallet.status();
  const { payment_id } = await pay();
  assertHas(await request(), { payment_id, needs_passphrase: true });

  await wallet.approve(payment_id);
  assertHas(await agent.outcome(payment_id), { status: "confirmed" });
  assert.equal(await received(), atoms("100"));
  assertHas(await wallet.status(), { allowance_remaining });
  await assertBooks();
});

test("the command line approves nothing without the right passphrase", async () => {
  const { wallet, agent, pay, received } = await overTheLimit("2");
  const { payment_id } = await pay();
  assertHas(await wallet.refusal(["approve", payment_id], "guess"), { code: "wrong_passphrase" });
  assertHas(await wallet.refusal(["approve", payment_id]), { code: "passphrase_required" });
  assertHas(await agent.check(payment_id), { status: "approval_required" });
  assert.equal(await received(), 0n);
});

test("an approval covers one payment", async () => {
  const { wallet, agent, pay, received, assertBooks } = await overTheLimit("2");
  const { payment_id } = await pay();
  await atOnce(3, () => wallet.attempt(["approve", payment_id], PASSPHRASE));
  assertHas(await agent.outcome(payment_id), { status: "confirmed" });

  const again = await pay();
  assertHas(again, { status: "approval_required" });
  assert.notEqual(again.payment_id, payment_id);
  await assertBooks();
  assert.equal(await received(), atoms("2"));
});

test("duplicate requests merge into one", async () => {
  const { pay, waiting } = await overTheLimit("2");
  const answers = await atOnce(5, () => pay());
  const [only, ...others] = await waiting();
  assert.deepEqual(others, []);
  for (const answer of answers) {
    assertHas(answer, { status: "approval_required", payment_id: only.payment_id });
  }
});

test("a denial reaches the waiting call, is final, and is not asked again at once", async () => {
  const { wallet, pay, request, waiting, received } = await overTheLimit("2");
  const call = pay({ wait_seconds: 45 });
  const { payment_id } = await request();
  await wallet.run(["deny", payment_id]);
  assertHas(await call, { status: "denied", payment_id });

  await wallet.refusal(["approve", payment_id], PASSPHRASE);
  assertHas(await pay(), { status: /^(denied|refused)$/ });
  assert.deepEqual(await waiting(), []);
  assert.equal(await received(), 0n);
});

test("deny and freeze stops the card too", async () => {
  const { wallet, agent, pay } = await overTheLimit("2");
  const { payment_id } = await pay();
  await wallet.run(["deny", payment_id, "--freeze"]);
  assertHas(await agent.check(payment_id), { status: "denied" });
  assertHas(await agent.pay(newAddress(), "0.50"), { status: "refused", code: "card_frozen" });
});

test("a request of a card that was revoked meanwhile cannot be approved", async () => {
  const { wallet, id, pay, received, assertBooks } = await overTheLimit("2");
  const { payment_id } = await pay();
  await wallet.run(["card", "revoke", id]);
  await wallet.refusal(["approve", payment_id], PASSPHRASE);
  await assertBooks();
  assert.equal(await received(), 0n);
});

test("a waiting request survives kill -9", async () => {
  const { wallet, connect, token, pay, request, received } = await overTheLimit("2");
  const { payment_id } = await pay();
  const before = await request();
  await wallet.restart();
  assert.deepEqual(await request(), before);

  await wallet.approve(payment_id);
  assertHas(await (await connect(token)).outcome(payment_id), { status: "confirmed" });
  assert.equal(await received(), atoms("2"));
});

test("a request lapses after 15 minutes", async (t) => {
  const { wallet, chain, agent, pay, request, waiting } = await overTheLimit(
    "2",
    await startWorld(t),
  );
  const { payment_id } = await pay();
  const { created_at, lapses_at } = await request();
  assert.equal(lapses_at - created_at, 15 * 60);

  await chain.skip(15 * 60 + 1);
  assertHas(await agent.outcome(payment_id), { status: "expired" });
  assert.deepEqual(await waiting(), []);
  await wallet.refusal(["approve", payment_id], PASSPHRASE);
});

test("the allowance sets what one click can approve, and zero turns it off", async (t) => {
  const { wallet, pay, request } = await overTheLimit("30", await startWorld(t));
  await pay();
  for (const [allowance, needs_passphrase] of [
    ["40.00", false],
    ["0.00", true],
  ]) {
    await wallet.run(["allowance", allowance], PASSPHRASE);
    assertHas(await wallet.status(), { allowance });
    assertHas(await request(), { needs_passphrase });
  }
});
