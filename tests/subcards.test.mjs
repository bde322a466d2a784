// Sub-cards and single-use cards, as agents and the command line see them.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertHas } from "./support/agent.mjs";
import { atoms, newAddress } from "./support/chain.mjs";
import { binary, run } from "./support/process.mjs";
import { PASSPHRASE, weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const { wallet, chain, issue, connect, assertBooks } = await startWorld({ after });

const askFor = (agent, terms, more = {}) =>
  agent.call("issue_subcard", { name: "Helper", terms, ...more });

async function subcard(parent, terms, more) {
  const { card_id: id, token } = await askFor(parent, terms, more);
  return { id, agent: await connect(token) };
}

const singleUse = (amount, payee) => ({
  pay: { lifetime: { amount } },
  maxUses: 1,
  merchants: [payee],
});

test("a sub-card pays by its own token or by card_id, and its parent sees both", async () => {
  const root = await issue(weekly("10", { perTxMax: "2" }));
  const child = await subcard(root.agent, weekly("5"));
  assertHas((await child.agent.card()).terms, { perTxMax: "2.00" });
  assertHas(await child.agent.pay(newAddress(), "1"), { status: "confirmed" });
  const byId = await root.agent.pay(newAddress(), "1", { card_id: child.id });
  assertHas(byId, { status: "confirmed", card_id: child.id, remaining_this_period: "2.98" });

  assertHas(await root.agent.card(), { remaining_this_period: "7.98" });
  assert.equal((await root.agent.call("history")).payments.length, 2);
  assert.equal((await wallet.ledger(root.id)).length, 2);
  const listed = (await wallet.run(["card", "list"])).find(({ card_id }) => card_id === child.id);
  assertHas(listed, { parent_id: root.id, spent: "2.02" });
  await assertBooks();
});

test("wider or mistyped terms are refused by the name of the field", async () => {
  const { agent } = await issue(weekly("10", { merchants: [newAddress()] }));
  for (const [terms, code, field] of [
    [weekly("11"), "exceeds_parent_terms", "pay.period"],
    [{ merchants: [newAddress()] }, "exceeds_parent_terms", "merchants"],
    [{ perTxMaximum: "1" }, "invalid_terms", /perTxMaximum/],
  ]) {
    assertHas(await askFor(agent, terms), { code, field });
  }
  assertHas(await agent.card(), { subcards: [] });
});

test("a card reaches only what is below it, and revoking ends a whole subtree", async () => {
  const root = await issue(weekly("10"));
  const [child, sibling] = [await subcard(root.agent, {}), await subcard(root.agent, {})];
  const grandchild = await subcard(child.agent, {});
  for (const card_id of [root.id, sibling.id, "card_0000000000000000"]) {
    const refused = { code: "not_your_subcard" };
    assertHas(await child.agent.call("revoke_subcard", { card_id }), refused);
    assertHas(await child.agent.call("card", { card_id }), refused);
    assertHas(await child.agent.pay(newAddress(), "1", { card_id }), refused);
  }
  await root.agent.call("revoke_subcard", { card_id: child.id });
  await wallet.restart();
  assertHas(await grandchild.agent.pay(newAddress(), "1"), { code: "card_revoked" });
  assertHas(await sibling.agent.pay(newAddress(), "1"), { status: "confirmed" });

  await wallet.run(["card", "freeze", root.id]);
  assertHas(await sibling.agent.card(), { status: "frozen" });
});

test("status shows a held cap until the owner cancels the card", async () => {
  const root = await issue(weekly("10"));
  const { id } = await subcard(root.agent, singleUse("4", newAddress()), { hold: true });
  const { balance, held, available } = await wallet.status();
  assert.deepEqual([held, atoms(available)], ["4.00", atoms(balance) - atoms("4")]);
  await wallet.run(["card", "revoke", id]);
  assertHas(await wallet.status(), { held: "0.00" });
});

test("a single-use card beyond the terms waits, and check_payment then gives its token", async () => {
  const [root, payee] = [await issue(weekly("10")), newAddress()];
  const { status, payment_id } = await askFor(root.agent, singleUse("40", payee));
  assert.equal(status, "approval_required");
  await wallet.approve(payment_id);

  const { card_id, token } = await root.agent.check(payment_id);
  assert.ok(!JSON.stringify(await wallet.ledger()).includes(token));
  const agent = await connect(token);
  assertHas(await agent.pay(payee, "39.99"), { status: "confirmed", card_id });
  assertHas(await agent.pay(payee, "0.01"), { code: "uses_exhausted" });
  assert.equal(await chain.balance(payee), atoms("39.99"));
  assertHas(await root.agent.card(), { remaining_this_period: "10.00" });
});

test("a one-use card that states no cap neither asks for nor holds its parent's", async () => {
  const { agent } = await issue({ pay: { lifetime: { amount: "100" } }, perTxMax: "2" });
  const terms = { maxUses: 1, merchants: [newAddress()], perTxMax: "1" };
  assertHas(await askFor(agent, terms), { status: undefined, token: /./ });
  assertHas(await askFor(agent, terms, { hold: true }), { field: "hold" });
});

test("a single-use card cannot make its parent's contract calls", async () => {
  const [target, method] = [newAddress(), "stake(uint256)"];
  const root = await issue(weekly("10", { contract: { targets: [target], selectors: [method] } }));
  const { id: card_id } = await subcard(root.agent, singleUse("1", newAddress()));
  const calls = [{ target, method, args: ["1"] }];
  assertHas(await root.agent.call("execute", { card_id, calls }), { code: "target_not_allowed" });
});

test("an edit cannot hold more than the parent has left", async () => {
  const [root, payee] = [await issue(weekly("5")), newAddress()];
  const { id } = await subcard(root.agent, singleUse("2", payee), { hold: true });
  const edit = (cap) => ["card", "edit", id, "--terms", JSON.stringify(singleUse(cap, payee))];
  assertHas(await wallet.refusal(edit("5.01"), PASSPHRASE), { code: "exceeds_parent_terms" });
  await wallet.run(edit("5"), PASSPHRASE);
  assertHas(await root.agent.card(), { remaining_this_period: "0.00" });
});

test("the prompt for a single-use card says how long its sum is set aside", async () => {
  const { agent } = await issue(weekly("1"));
  const expiry = (await chain.now()) + 3 * 86_400;
  const { payment_id } = await askFor(agent, { ...singleUse("2", newAddress()), expiry });
  const args = ["approve", payment_id, "--passphrase-stdin"];
  const { stderr } = await run(binary("purser"), args, { env: wallet.env, input: PASSPHRASE });
  const day = new Date(expiry * 1000).getDate();
  assert.match(stderr, new RegExp(`aside until it is used, or ends on ${day} `));
});

test("the command line tightens a sub-card freely, and loosens it with the passphrase", async () => {
  const child = await subcard((await issue(weekly("10"))).agent, weekly("5"));
  const edit = (amount) => ["card", "edit", child.id, "--terms", JSON.stringify(weekly(amount))];
  await wallet.run(edit("1"));
  await wallet.refusal(edit("2"));
  assertHas(await child.agent.card(), { remaining_this_period: "1.00" });
  await wallet.run(edit("2"), PASSPHRASE);
  assertHas(await child.agent.card(), { remaining_this_period: "2.00" });
});

test("a parent that checks its child's payment does not make the child's retry pay again", async (t) => {
  const root = await issue(weekly("10"));
  const child = await subcard(root.agent, {});
  const payee = newAddress();
  await chain.rpc("sandbox_setMiningDelay", 1_000);
  t.after(() => chain.rpc("sandbox_setMiningDelay", 0));
  const { payment_id } = await child.agent.pay(payee, "1", { wait_seconds: 0 });
  assertHas(await root.agent.outcome(payment_id), { status: "confirmed" });
  assertHas(await child.agent.pay(payee, "1"), { status: "confirmed", payment_id });
  assert.equal(await chain.balance(payee), atoms("1"));
});

test("a card that needs the owner's approval cannot be asked for years ahead", async () => {
  const root = await issue(weekly("1"));
  const terms = { ...singleUse("5", newAddress()), expiry: 4_000_000_000 };
  assertHas(await askFor(root.agent, terms), { code: "invalid_terms", field: "expiry" });
});
