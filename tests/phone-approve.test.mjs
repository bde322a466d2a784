// Requests that are approved by a signature from the phone.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { concat } from "viem";
import { startPhoneWorld } from "./phone/phone.mjs";
import { assertHas } from "./support/agent.mjs";
import { atoms, CHAIN_ID, newAccount, newAddress } from "./support/chain.mjs";
import { GOODS, startShopping } from "./support/seller.mjs";
import { until } from "./support/wait.mjs";
import { PASSPHRASE, weekly } from "./support/wallet.mjs";

const STATELESS_DELEGATOR = "0x63c0c19a282a1B52b07dD5a65b58948A07DAE32B";
const REVERTING_CODE = "0x5f5ffd";

const world = await startPhoneWorld({ after });
const { wallet, chain, relay, phone, ask, refusal, row, heard } = world;
const { agent, id: cardId } = await world.issue(weekly("0.50"));

async function request(amount) {
  const to = newAddress();
  const waiting = await agent.pay(to, amount, { wait_seconds: 0 });
  assertHas(waiting, { status: "approval_required" });
  return { id: waiting.payment_id, to, received: () => chain.balance(to) };
}

/** Waits until the request still waits, and says this of the phone. */
const progress = (id, pattern) =>
  until(`${id} to say ${pattern}`, async () => {
    const waiting = (await wallet.approvals()).find(({ payment_id }) => payment_id === id);
    return pattern.test(waiting.phone.progress);
  });

test("the phone signs what is paid, and the allowance pays it", async () => {
  const { id, to, received } = await request("2");
  assertHas(await wallet.refusal(["phone", "forward", id]), { code: "passphrase_required" });
  const { lapses_at: deadline } = await ask("forward", id);
  const prompt = await phone.prompt();
  assert.deepEqual(prompt.typed.domain, { name: "Purser", version: "1", chainId: CHAIN_ID });
  assertHas(prompt.typed.message, {
    card: new RegExp(`^${cardId} `),
    payee: to,
    amount: "2.00 USDC",
    network: "sandbox",
    nonce: /^0x[0-9a-f]{64}$/,
    deadline: String(deadline),
  });
  await prompt.answerAgain(await prompt.confirm());
  assertHas(await agent.outcome(id), {
    status: "confirmed",
    approved_by: "phone",
    rail: "transfer",
  });
  await heard();
  assert.equal(await received(), atoms("2"));
  assertHas(await wallet.status(), { allowance_remaining: "22.99" });
  await world.assertAllBooks();
});

test("forwarding takes the passphrase, outlasts a dead relay, and a rejection denies", async (t) => {
  const turnOn = ["phone", "rules", "--forward", "true"];
  assertHas(await wallet.refusal(turnOn), { code: "passphrase_required" });
  await wallet.run(turnOn, PASSPHRASE);
  const { buy } = await startShopping(t, world, { price: "1.50" }, { perTxMax: "1" });
  const buying = buy();
  await (await phone.prompt()).confirm();
  assertHas(await buying, { content: GOODS, approved_by: "phone" });

  relay.setDown(true);
  await world.health("relay_down");
  const { id } = await request("1.10");
  relay.setDown(false);
  await (await phone.prompt()).reject();
  assertHas(await agent.outcome(id), { status: "denied" });
});

test("another key, another amount and another request's signature approve nothing", async () => {
  const other = await request("1.20");
  const othersPrompt = await phone.prompt();
  const { id, received } = await request("1.20");
  const { typed, answerAgain, confirm } = await phone.prompt();
  const cheaper = { ...typed, message: { ...typed.message, amount: "0.01 USDC" } };
  for (const signature of [
    await newAccount().signTypedData(typed),
    await phone.account.signTypedData(cheaper),
    await othersPrompt.carryOut(),
  ]) {
    await answerAgain(signature);
    await heard();
    await progress(id, /not the pinned address's signature/);
  }
  assert.equal(await received(), 0n);
  await confirm();
  await row(id, "confirmed");

  await wallet.run(["deny", other.id]);
  await othersPrompt.confirm();
  await heard();
  await row(other.id, "denied");
});

test("an address with code answers for itself", async (t) => {
  t.after(() => chain.rpc("anvil_setCode", phone.address, "0x"));
  const { id } = await request("1.30");
  const prompt = await phone.prompt();
  await chain.rpc("anvil_setCode", phone.address, REVERTING_CODE);
  const signature = await prompt.confirm();
  await progress(id, /not the pinned address's signature/);
  await chain.rpc("anvil_setCode", phone.address, concat(["0xef0100", STATELESS_DELEGATOR]));
  await prompt.answerAgain(signature);
  await row(id, "confirmed");
});

test("when the desk and the phone approve at once, it is paid once", async () => {
  const { id, received } = await request("1.40");
  const prompt = await phone.prompt();
  await Promise.all([wallet.attempt(["approve", id], PASSPHRASE), prompt.confirm()]);
  await heard();
  await row(id, "confirmed");
  await world.assertAllBooks();
  assert.equal(await received(), atoms("1.40"));
});

test("a flood shows five at a time, and a signature after the lapse is void", async () => {
  const requests = [];
  for (let count = 0; count < 7; count++) requests.push(await request("1"));
  await progress(requests[4].id, /Sent to your phone/);
  const sent = async () => (await wallet.approvals()).map((it) => !!it.phone.progress);
  assert.deepEqual(await sent(), [true, true, true, true, true, false, false]);
  await (await phone.prompt()).reject();
  await progress(requests[5].id, /Sent to your phone/);

  await wallet.run(["phone", "rules", "--forward", "false"]);
  await world.skip(16 * 60);
  for (let count = 0; count < 5; count++) await (await phone.prompt()).confirm();
  await heard();
  for (const { id } of requests.slice(1)) await row(id, "expired");
});

test("above the owner's amount, no approval goes without the phone", async () => {
  await wallet.run(["phone", "rules", "--require-above", "3"]);
  const [at, above, large] = [await request("3"), await request("3.01"), await request("40")];
  assertHas(await wallet.approve(at.id), { status: "confirmed" });
  for (const { id } of [above, large]) {
    assertHas(await wallet.refusal(["approve", id], PASSPHRASE), { code: "phone_required" });
    await ask("forward", id);
    await (await phone.prompt()).confirm();
  }
  await row(above.id, "confirmed");
  // The allowance cannot pay this one, so it takes both.
  await progress(large.id, /Signed on your phone.*passphrase/);
  assertHas(await wallet.approve(large.id), { status: "confirmed" });
  await world.assertAllBooks();
});

test("unpairing does not lift that rule, and only the passphrase does", async () => {
  const { id } = await request("3.50");
  await wallet.run(["phone", "unpair"]);
  assertHas(await refusal("forward", id), { message: /No phone is paired/ });
  assertHas(await wallet.refusal(["approve", id], PASSPHRASE), { code: "phone_required" });
  for (const looser of [["--never-require"], ["--require-above", "4"]]) {
    assertHas(await wallet.refusal(["phone", "rules", ...looser]), { code: "passphrase_required" });
  }
  await ask("rules", "--never-require");
  assertHas(await wallet.approve(id), { status: "confirmed" });
});
