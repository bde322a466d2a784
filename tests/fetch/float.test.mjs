// The small sum that a card keeps with its payer for EIP-3009 sellers.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertHas } from "../support/agent.mjs";
import { atoms, newAddress, sum } from "../support/chain.mjs";
import { sendJson } from "../support/http.mjs";
import { GOODS, startShopping } from "../support/seller.mjs";
import { atOnce, until } from "../support/wait.mjs";
import { startWorld } from "../support/world.mjs";

const world = await startWorld({ after }, { proxied: true });
const { wallet, chain, proxy, assertBooks } = world;

const CEILING = atoms("2.50");
const PAYEE = newAddress();

async function floatOf(id) {
  const { payer } = await wallet.show(id);
  return {
    balance: () => chain.balance(payer),
    topUps: () => chain.transfers({ from: wallet.account, to: payer }),
  };
}

test("one top-up serves all concurrent calls, and the card shows what is left", async (t) => {
  const { id, agent, seller, buy } = await startShopping(t, world, { price: "0.001" });
  for (const answer of await atOnce(20, () => buy())) assertHas(answer, { delivered: true });
  await assertBooks();

  const float = await floatOf(id);
  assert.equal(await seller.received(), atoms("0.02"));
  assert.equal((await float.topUps()).length, 1);
  const card = await agent.card();
  assert.equal(atoms(card.float), await float.balance());
  assertHas(card, { remaining_this_period: "24.97" });
});

test("a warm call returns while the chain and the relayer answer nothing", async (t) => {
  const { buy } = await startShopping(t, world, { price: "0.001" });
  await buy();
  await assertBooks();

  const stalled = [];
  const release = proxy.intercept("*", (exchange) => stalled.push(exchange));
  t.after(async () => {
    release();
    for (const { response, forward } of stalled) sendJson(response, await forward());
  });
  for (let call = 0; call < 5; call++) {
    assertHas(await buy(), { status: "pending", delivered: true, content: GOODS });
  }
  const toRelayer = stalled.filter(({ method }) => method.startsWith("relayer_"));
  assert.deepEqual(
    toRelayer.map(({ method }) => method),
    [],
  );
});

test("on a 25 USDC card, 1,000 payments of 0.001 cost at most 0.03 in fees", async (t) => {
  const { id, agent, seller } = await startShopping(t, world, { price: "0.001" });
  await atOnce(4, async (lane) => {
    for (let call = 0; call < 250; call++) {
      assertHas(await agent.fetch(`${seller.url}/${lane}/${call}`), { delivered: true });
    }
  });
  await assertBooks();

  assert.equal(await seller.received(), atoms("1"));
  const fees = sum((await wallet.ledger(id)).map(({ fee }) => atoms(fee)));
  assert.ok(fees > 0n && fees <= atoms("0.03"), `the fees were ${fees} atoms`);
});

test("the float grows with the card's pace, refills ahead of need, and keeps under its ceiling", async (t) => {
  const { id, seller, buy } = await startShopping(t, world, { price: "0.02" });
  const float = await floatOf(id);
  for (let call = 0; call < 40; call++) {
    assertHas(await buy(), { delivered: true });
    const idle = await until("a float for the next call", async () => {
      const balance = await float.balance();
      return balance >= atoms(seller.price) && balance;
    });
    assert.ok(idle <= CEILING, `${idle} atoms lay idle`);
  }
  const topUps = await float.topUps();
  assert.ok(topUps.at(-1).value > topUps[0].value);
  await assertBooks();
});

test("a price above the ceiling is drawn exactly", async (t) => {
  const { id, seller, buy } = await startShopping(t, world, { price: "7" });
  assertHas(await buy(), { delivered: true });
  await assertBooks();
  assert.equal(await seller.received(), atoms("7"));
  assert.equal((await (await floatOf(id)).topUps())[0].value, atoms("7"));
});

test("a card with 0.05 left can still spend it", async (t) => {
  const { agent, buy } = await startShopping(t, world, { price: "0.04" }, { merchants: [PAYEE] });
  assertHas(await agent.pay(PAYEE, "24.94"), { remaining_this_period: "0.05" });
  assertHas(await buy(), { delivered: true });
  await assertBooks();
  assertHas(await agent.card(), { remaining_this_period: "0.00" });
});

test("pay can spend all that the card reports while a float is out", async (t) => {
  const { agent, buy } = await startShopping(t, world, {}, { merchants: [PAYEE] });
  await buy();
  await assertBooks();
  assertHas(await agent.card(), { remaining_this_period: "24.98" });
  assertHas(await agent.pay(PAYEE, "24.97"), {
    status: "confirmed",
    remaining_this_period: "0.00",
  });
});

const ENDINGS = {
  revoked: (id) => wallet.run(["card", "revoke", id]),
  expired: () => world.skip(3600),
};

for (const [ending, end] of Object.entries(ENDINGS)) {
  test(`the float goes home once its card is ${ending}`, async (t) => {
    const { id, buy } = await startShopping(t, world, {}, { expiry: (await chain.now()) + 3600 });
    await buy();
    await assertBooks();
    const float = await floatOf(id);
    const idle = await float.balance();
    assert.ok(idle > 0n);

    await end(id);
    await until("an empty float", async () => (await float.balance()) === 0n);
    await assertBooks();
    assertHas(await wallet.show(id), { status: ending, float: "0.00" });
  });
}
