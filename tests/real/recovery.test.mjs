// Coming back from the phrase alone.
import assert from "node:assert/strict";
import { test } from "node:test";
import { english, generateMnemonic } from "viem/accounts";
import { assertHas } from "../support/agent.mjs";
import { atoms, newAddress } from "../support/chain.mjs";
import { until } from "../support/wait.mjs";
import { startInUse } from "./in-use.mjs";
import { addressOf, derive, redeemAs } from "./keys.mjs";
import { PASSPHRASE, RealWallet, startOnBase } from "./wallet.mjs";

async function assertPaysWithNewKeys(wallet) {
  const card = await wallet.card();
  assertHas(await card.agent.pay(newAddress(), "0.05"), { status: "confirmed" });
  const oldPayers = ["card/0/0", "card/0/1"].map((label) =>
    addressOf(derive(wallet.phrase, label)),
  );
  assert.ok(!oldPayers.includes((await wallet.show(card.id)).payer));
  assertHas(await wallet.status(), { alarms: [], problems: [] });
}

test("the phrase alone, on another machine, brings floats home and ends the old keys", async (t) => {
  const { base, chain, wallet: old, card, payer, float, drawWithOldKey } = await startInUse(t);
  await old.stop();
  await drawWithOldKey();
  const before = await chain.balance(old.account);

  const wallet = new RealWallet(t, base);
  wallet.passphrase = "another machine's words";
  const { account, notes } = await wallet.restore(old.phrase);
  assert.equal(account, old.account);
  assert.match(notes.join(" "), /in 1 float on base/);
  assert.equal(await chain.balance(payer), 0n);
  assert.equal(await chain.balance(account), before + float - atoms("0.02"));
  await assert.rejects(drawWithOldKey(), /invalid-nonce/);
  await assertPaysWithNewKeys(await wallet.start());

  await old.start();
  await until("the old machine to notice", async () => {
    const { status } = await old.show(card.id);
    return status === "revoked";
  });
  await old.untilStatus("its allowance to end", (status) => status.allowance_remaining === "0.00");
});

test("the phrase is the way out of a forgotten passphrase, and the ledger stays", async (t) => {
  const { chain, wallet, card, payer, drawWithOldKey } = await startInUse(t);
  const ids = async () => (await wallet.ledger()).map((row) => row.payment_id);
  const before = await ids();
  const stranger = wallet.lines(generateMnemonic(english));
  const refused = await wallet.refusal(["restore", ...wallet.setup], stranger);
  assertHas(refused, { message: /not that of the wallet here/ });
  assertHas(await card.agent.card(), { status: "active" });

  wallet.passphrase = "one that I will remember";
  await wallet.restore(wallet.phrase);
  assert.deepEqual((await ids()).slice(-before.length), before);
  assertHas(await wallet.refusal(["export-key"], PASSPHRASE), { code: "wrong_passphrase" });
  assert.equal(await chain.balance(payer), 0n);
  await assert.rejects(drawWithOldKey(), /invalid-nonce/);
  await assertPaysWithNewKeys(wallet);
  await wallet.assertBooks();
});

test("where the account is empty, its float pays for the restore", async (t) => {
  const { base, chain, wallet: old, payer, float, drawWithOldKey } = await startInUse(t);
  await old.stop();
  await base.setUsdc(old.account, "0");
  await new RealWallet(t, base).restore(old.phrase);
  assert.equal(await chain.balance(payer), 0n);
  assert.equal(await chain.balance(old.account), float - atoms("0.02"));
  await assert.rejects(drawWithOldKey(), /invalid-nonce/);
});

test("with nothing to pay the fee, a restore says so, and works once there is", async (t) => {
  const { base, wallet: old } = await startOnBase(t);
  const card = await old.card();
  await card.agent.pay(newAddress(), "1");
  const { delegation } = await old.show(card.id);
  await old.stop();
  await base.setUsdc(old.account, "0");
  const wallet = new RealWallet(t, base);
  const refused = await wallet.refusal(["restore", ...wallet.setup], wallet.lines(old.phrase));
  assertHas(refused, { code: "insufficient_funds", message: /old keys are not dealt with/ });

  await base.setUsdc(old.account, "1");
  await wallet.restore(old.phrase);
  const drawn = redeemAs(base, derive(old.phrase, "card/0/0"), delegation, newAddress(), "0.1");
  await assert.rejects(drawn, /invalid-nonce/);
  await assertPaysWithNewKeys(await wallet.start());
});

test("with no relayer, the old gas key's coins pay for the restore", async (t) => {
  const flags = ["--submitter", "gas-key"];
  const {
    base,
    chain,
    wallet: old,
    payer,
    drawWithOldKey,
  } = await startInUse(t, { flags, gas: "1" });
  await old.stop();
  await base.setUsdc(old.account, "0");
  const wallet = new RealWallet(t, base);
  await wallet.restore(old.phrase, ...flags);
  assert.equal(await chain.balance(payer), 0n);
  await assert.rejects(drawWithOldKey(), /invalid-nonce/);
  await assertPaysWithNewKeys(await wallet.start());
  assert.deepEqual(base.relayer.front.seen, []);
});
