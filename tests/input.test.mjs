// Bad input gets a typed refusal that names the field, and nothing is lost.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { zeroAddress } from "viem";
import { assertHas } from "./support/agent.mjs";
import { atoms, newAddress, USDC } from "./support/chain.mjs";
import { until } from "./support/wait.mjs";
import { PASSPHRASE, weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const WRONG_CHECKSUM = "0x209693bc6afc0C5328bA36FaF03C514EF312287C";

const { wallet, issue } = await startWorld({ after });
const { id, agent } = await issue(weekly("10"));

const BAD_PAYMENTS = {
  "a wrong checksum": { to: WRONG_CHECKSUM },
  "the zero address": { to: zeroAddress },
  "the token's own address": { to: USDC },
  "a name for an address": { to: "alice" },
  "no payee": { to: undefined },
  "a negative amount": { amount: "-1" },
  "a zero amount": { amount: "0" },
  "an over-precise amount": { amount: "1.0000001" },
  "an amount in exponent form": { amount: "1e3" },
  "an amount beyond any integer": { amount: "9".repeat(90) },
  "a mistyped argument": { dryrun: true },
};

for (const [what, bad] of Object.entries(BAD_PAYMENTS)) {
  test(`pay refuses ${what}`, async () => {
    const answer = await agent.call("pay", { to: newAddress(), amount: "1", ...bad });
    assertHas(answer, { status: "refused", code: "invalid_request", field: Object.keys(bad)[0] });
    assert.deepEqual(await wallet.ledger(id), []);
  });
}

test("pay refuses a network that the card does not have", async () => {
  const answer = await agent.pay(newAddress(), "1", { network: "base" });
  assertHas(answer, { status: "refused", code: "network_not_allowed", field: "network" });
});

const BAD_TERMS = [
  ["an unknown field", weekly("10", { perTxMx: "1" }), "perTxMx"],
  ["an unknown nested field", { pay: { lifetime: { amount: "1" }, daily: "1" } }, "pay.daily"],
  ["no budget", { perTxMax: "1" }, "pay"],
  ["a negative budget", weekly("-1"), "pay.period.amount"],
  ["a zero budget", weekly("0"), "pay.period.amount"],
  ["an over-precise budget", weekly("1.0000001"), "pay.period.amount"],
  ["a payee with a wrong checksum", weekly("1", { merchants: [WRONG_CHECKSUM] }), "merchants[0]"],
  ["an expiry in the past", weekly("1", { expiry: 1 }), "expiry"],
  ["an expiry in milliseconds", weekly("1", { expiry: Date.now() }), "expiry"],
  ["an unknown network", weekly("1", { networks: ["atlantis"] }), /^networks/],
];

for (const [what, terms, field] of BAD_TERMS) {
  test(`terms with ${what} issue no card`, async () => {
    const args = ["card", "issue", "--name", "Bad", "--terms", JSON.stringify(terms)];
    assertHas(await wallet.refusal(args, PASSPHRASE), { code: "invalid_terms", field });
    assert.equal((await wallet.run(["card", "list"])).length, 1);
  });
}

test("a wrong passphrase issues no card", async () => {
  const args = ["card", "issue", "--name", "Bad", "--terms", JSON.stringify(weekly("1"))];
  assertHas(await wallet.refusal(args, "guess"), { code: "wrong_passphrase" });
  assert.equal((await wallet.run(["card", "list"])).length, 1);
});

test("an empty wallet refuses without using the budget, and pays once it is funded", async (t) => {
  const { wallet, chain, issue } = await startWorld(t);
  await chain.setBalance(wallet.account, 0n);
  assert.equal(await chain.balance(wallet.account), 0n);
  const { agent } = await issue(weekly("10"));
  const payee = newAddress();

  // The wallet may learn that it is empty only while the call waits.
  const call = agent.pay(payee, "1");
  await until("the wallet to be empty", async () => (await wallet.status()).balance === "0.00");
  assertHas(await call, { code: "insufficient_funds" });
  assertHas(await agent.card(), { remaining_this_period: "10.00", held: "0.00" });

  await chain.fund(wallet.account, atoms("5"));
  await until("the deposit to show", async () => atoms((await wallet.status()).balance) > 0n);
  assertHas(await agent.pay(payee, "1"), { status: "confirmed" });
  assert.equal(await chain.balance(payee), atoms("1"));
});
