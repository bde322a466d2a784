// Hosts, block lists, rates and the owner's limits over all cards.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertHas } from "../support/agent.mjs";
import { atoms, newAddress } from "../support/chain.mjs";
import { Seller, startShopping } from "../support/seller.mjs";
import { atOnce } from "../support/wait.mjs";
import { weekly } from "../support/wallet.mjs";
import { startWorld } from "../support/world.mjs";

const world = await startWorld({ after });
const strict = { overLimit: "refuse" };
const sandboxReport = `${world.sandboxUrl}/seller/report`;

test("a seller outside `hosts` is refused, or waits for the owner", async () => {
  const hosts = ["shop.example"];
  const refusing = await world.issue(weekly("25", { hosts, ...strict }));
  assertHas(await refusing.agent.fetch(sandboxReport), {
    status: "refused",
    code: "host_not_allowed",
  });
  const asking = await world.issue(weekly("25", { hosts }));
  assertHas(await asking.agent.fetch(sandboxReport, { wait_seconds: 0 }), {
    status: "approval_required",
    code: "host_not_allowed",
  });
});

test("a card's blocked host is never asked about, or even contacted", async (t) => {
  const seller = await Seller.start(t, world);
  const { agent } = await world.issue(
    weekly("25", { hosts: [seller.host], blockedHosts: [seller.host] }),
  );
  assertHas(await agent.fetch(seller.url), { status: "refused", code: "host_not_allowed" });
  assert.deepEqual(seller.visits, []);
});

test("the owner's block list binds a card that names the host", async (t) => {
  const { seller, buy } = await startShopping(t, world);
  assertHas(await buy(), { delivered: true });
  await world.wallet.run(["limits", "--block", seller.host]);
  assertHas(await buy(), { status: "refused", code: "host_not_allowed" });
  assert.equal(seller.payments.length, 1);
});

test("parallel purchases cannot pass the budget, and a restart does not refill it", async (t) => {
  const terms = weekly("1.05", strict);
  const { agent, seller } = await startShopping(t, world, { price: "0.10" }, terms);
  const answers = await atOnce(30, (index) => agent.fetch(`${seller.url}/${index}`));
  assert.equal(answers.filter(({ delivered }) => delivered).length, 10);
  assert.equal(seller.payments.length, 10);

  await world.wallet.restart();
  assertHas(await agent.fetch(seller.url), { status: "refused", code: "over_period_limit" });
  await world.assertBooks();
  assert.equal(await seller.received(), atoms("1"));
});

test("a rate stops many small payments, and rolls on", async (t) => {
  const rates = [{ amount: "0.35", seconds: 3600 }];
  const terms = { pay: { ...weekly("25").pay, rates }, perTxMax: "0.10", ...strict };
  const { agent, buy } = await startShopping(t, world, { price: "0.10" }, terms);
  for (let call = 0; call < 3; call++) assertHas(await buy(), { delivered: true });
  await world.assertBooks();
  assertHas(await buy(), { status: "refused", code: "over_rate_limit" });

  await world.skip(1800);
  assertHas(await buy(), { status: "refused", code: "over_rate_limit" });
  await world.skip(1801);
  assertHas(await agent.card(), { available: "0.35" });
  assertHas(await buy(), { delivered: true });
});

test("the wallet's daily cap counts all cards and rails together", async (t) => {
  const capped = await startWorld(t);
  await capped.wallet.run(["limits", "--daily-cap", "1"]);
  const payer = await capped.issue(weekly("25", strict));
  const { seller, buy } = await startShopping(t, capped, { price: "0.40" }, strict);
  assertHas(await payer.agent.pay(newAddress(), "0.40"), { status: "confirmed" });
  assertHas(await buy(), { delivered: true });

  const refusal = { status: "refused", code: "over_wallet_limit" };
  assertHas(await buy(), refusal);
  assertHas(await payer.agent.pay(newAddress(), "0.40"), refusal);
  assert.equal(seller.payments.length, 1);
});
