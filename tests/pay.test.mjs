// `pay`, within a card's terms and at their edges.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Agent, assertHas } from "./support/agent.mjs";
import { assertLedgerEqualsChain } from "./support/books.mjs";
import { atoms, Chain, newAddress } from "./support/chain.mjs";
import { atOnce, until } from "./support/wait.mjs";
import { Wallet, WEEK, weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const { wallet, chain, issue, assertBooks } = await startWorld({ after });
const strict = { overLimit: "refuse" };

test("a first payment upgrades the account, moves USDC, and is in the ledger", async () => {
  assert.equal(await chain.balance(wallet.account), atoms("1000"));
  const { id, agent } = await issue(weekly("10"));
  const payee = newAddress();
  const paid = await agent.pay(payee, "1.50", { memo: "Domain renewal" });

  const facts = { status: "confirmed", amount: "1.50", fee: "0.01", to: payee, network: "sandbox" };
  assertHas(paid, { ...facts, remaining_this_period: "8.49" });
  assert.match(await chain.client.getCode({ address: wallet.account }), /^0xef0100/);
  assertHas(await agent.card(), { remaining_this_period: "8.49", held: "0.00" });
  const [row] = await assertBooks();
  assertHas(row, { ...facts, card_id: id, tx: paid.tx, memo: "Domain renewal" });
  await until("finality", async () => (await agent.check(paid.payment_id)).final);
});

test("50 concurrent payments against a budget for 10 pay exactly 10", async () => {
  const { agent } = await issue(weekly("10.10", strict));
  const payees = Array.from({ length: 50 }, newAddress);
  const answers = await atOnce(50, async (index) => {
    const answer = await agent.pay(payees[index], "1");
    return answer.status === "pending" ? agent.outcome(answer.payment_id) : answer;
  });

  const outcomes = answers.map(({ status, code }) => (status === "refused" ? code : status));
  const expected = [...Array(10).fill("confirmed"), ...Array(40).fill("over_period_limit")];
  assert.deepEqual(outcomes.toSorted(), expected);
  assert.deepEqual(
    await Promise.all(payees.map((payee) => chain.balance(payee))),
    outcomes.map((outcome) => (outcome === "confirmed" ? atoms("1") : 0n)),
  );
  assertHas(await agent.card(), { remaining_this_period: "0.00" });
  await assertBooks();
});

test("each term refuses with its own code, and nothing is paid", async () => {
  const payee = newAddress();
  const rate = { amount: "1", seconds: 3600 };
  const breaches = {
    over_period_limit: weekly("2"),
    over_lifetime_limit: { pay: { lifetime: { amount: "2" } } },
    over_rate_limit: { pay: { lifetime: { amount: "10" }, rates: [rate] } },
    per_tx_exceeded: weekly("10", { perTxMax: "1.999999" }),
    merchant_not_allowed: weekly("10", { merchants: [newAddress()] }),
  };
  for (const [code, terms] of Object.entries(breaches)) {
    const { agent } = await issue({ ...terms, ...strict });
    assertHas(await agent.pay(payee, "2"), { status: "refused", code });
  }
  assert.equal(await chain.balance(payee), 0n);
});

test("a card's last use is its last", async () => {
  const { agent } = await issue(weekly("10", { maxUses: 1 }));
  assertHas(await agent.pay(newAddress(), "1"), { status: "confirmed" });
  assertHas(await agent.pay(newAddress(), "1"), { status: "refused", code: "uses_exhausted" });
});

test("a dry run quotes, and holds nothing", async () => {
  const { id, agent } = await issue(weekly("10"));
  const quote = await agent.pay(newAddress(), "1", { dry_run: true });
  assertHas(quote, { status: "quote", amount: "1.00", fee: "0.01" });
  assertHas(await agent.card(), { remaining_this_period: "10.00" });
  assert.deepEqual(await wallet.ledger(id), []);
});

test("an idempotency key pays once, at once or later or after a restart", async () => {
  const { agent } = await issue(weekly("10"));
  const payee = newAddress();
  const pay = (amount) => agent.pay(payee, amount, { idempotency_key: "order-7" });
  const answers = await atOnce(8, () => pay("1"));
  await wallet.restart();
  answers.push(await pay("1"));

  for (const answer of answers) {
    assertHas(answer, { status: "confirmed", payment_id: answers[0].payment_id });
  }
  assertHas(await pay("2"), { status: "refused", code: "idempotency_conflict", field: "amount" });
  assert.equal(await chain.balance(payee), atoms("1"));
});

test("with no key, a call after a final answer is a new purchase", async () => {
  const { agent } = await issue(weekly("10"));
  const payee = newAddress();
  await agent.pay(payee, "1");
  await agent.pay(payee, "1");
  assert.equal(await chain.balance(payee), atoms("2"));
});

test("with no key, a call after `pending` joins the first payment", async (t) => {
  const { agent } = await issue(weekly("10"));
  const payee = newAddress();
  await chain.rpc("sandbox_setMiningDelay", 1000);
  t.after(() => chain.rpc("sandbox_setMiningDelay", 0));
  const first = await agent.pay(payee, "1", { wait_seconds: 0 });
  assertHas(first, { status: "pending" });
  assertHas(await agent.pay(payee, "1"), { status: "confirmed", payment_id: first.payment_id });
  await assertBooks();
  assert.equal(await chain.balance(payee), atoms("1"));
});

test("history pages through the card's own payments, and shows no other card's", async () => {
  const [mine, other] = [await issue(weekly("10")), await issue(weekly("10"))];
  const ids = [];
  for (const amount of ["1", "2", "3"]) {
    ids.unshift((await mine.agent.pay(newAddress(), amount)).payment_id);
  }
  const first = await mine.agent.call("history", { limit: 2 });
  const rest = await mine.agent.call("history", { limit: 2, cursor: first.next_cursor });
  assert.deepEqual(
    [...first.payments, ...rest.payments].map((row) => row.payment_id),
    ids,
  );
  assert.ok(!rest.next_cursor);
  assert.deepEqual((await other.agent.call("history")).payments, []);
  assertHas(await other.agent.check(ids[0]), { status: "refused", field: "payment_id" });
});

test("the budget comes back at the second that the chain's period ends", async (t) => {
  const { issue, chain, skip, assertBooks } = await startWorld(t);
  const { agent } = await issue(weekly("2.01", strict));
  assertHas(await agent.pay(newAddress(), "2"), { remaining_this_period: "0.00" });
  const { period_resets_at } = await agent.card();

  await skip(period_resets_at - (await chain.now()));
  assertHas(await agent.card(), {
    remaining_this_period: "2.01",
    period_resets_at: period_resets_at + WEEK,
  });
  assertHas(await agent.pay(newAddress(), "2"), { status: "confirmed" });
  await assertBooks();
});

test("with the sandbox inside the wallet, a restart loses neither chain nor budget", async (t) => {
  const alone = await new Wallet(t, ["--sandbox"]).start();
  const { token } = await alone.issue(weekly("10"));
  const agent = await Agent.connect(t, alone.mcpUrl, token);
  assertHas(await agent.pay(newAddress(), "4"), { status: "confirmed" });
  const { account } = alone;
  await alone.restart();

  assertHas(await agent.card(), { account, remaining_this_period: "5.99" });
  assertHas(await agent.pay(newAddress(), "1"), { remaining_this_period: "4.98" });
  const chain = new Chain(new URL("/rpc", alone.sandboxUrl).href);
  assert.equal((await assertLedgerEqualsChain(alone, chain)).length, 2);
});
