import assert from "node:assert/strict";
import { test } from "node:test";
import { assertHas } from "../support/agent.mjs";
import { newAddress } from "../support/chain.mjs";
import { EXAMPLE, EXAMPLE_ANSWER, startModel } from "../support/model.mjs";
import { weekly } from "../support/wallet.mjs";
import { startDesktop } from "./harness/app.mjs";

test("drafts, the address book and the simulated Visa in the window", async (t) => {
  const [{ app }, model] = await Promise.all([startDesktop(t), startModel(t)]);
  const alice = newAddress();
  const field = (id) => app.evaluate((name) => document.getElementById(name)?.value, id);
  const go = (hash) => app.evaluate((to) => location.assign(to), hash);

  await t.test("settings take a payee and a model, and refuse a live key", async () => {
    await go("#settings/");
    // Panels that load later move the ones below them.
    await app.shows(/Daily allowance[\s\S]*plain language[\s\S]*Simulated/);
    await app.click("Address book");
    await app.fill("Payee's name", "Alice");
    await app.fill("Payee's address", alice);
    await app.click("Add payee");
    await app.shows(/Alice/, ".contacts");
    await app.click("Cards from plain language");
    await app.fill("Endpoint", model.url);
    await app.fill("Model", "tiny");
    await app.click("Save model");
    await app.shows(/language\s+On/, "summary");
    await app.screenshot("drafting-settings");
    await app.click("Visa");
    await app.fill("Stripe test key", "sk_live_abc");
    await app.click("Save Stripe settings");
    await app.shows(/This is a live key/, ".error");
    await app.screenshot("visa-settings");
  });

  await t.test("a description fills in the form, and a failure leaves it as it was", async () => {
    await go("#new/");
    await app.click("Subscription");
    await app.shows(/Unresolved\s+Name the seller/, ".notes");
    assert.equal(await field("pay.period.amount"), "20.00");
    await app.screenshot("preset");
    await app.fill("Describe it", EXAMPLE);
    await app.click("Fill in the form");
    await app.shows(/Assumed\s+It stops as 1 July/, ".notes");
    assert.equal(await field("payees"), "exa.ai");
    await app.fill("Most for one payment", "3");

    model.answer = { ...EXAMPLE_ANSWER, budget: "99", payees: [newAddress()] };
    await app.click("Fill in the form");
    await app.shows(/which you did not write/, ".error");
    assert.deepEqual([await field("pay.period.amount"), await field("perTxMax")], ["25.00", "3"]);
    await app.click("Alice");
    await app.screenshot("drafted");
    await app.click("Review terms");
    await app.shows(new RegExp(`Alice \\(${alice}\\), exa.ai`), "dialog");
    await app.sign("Sign and issue");
    const [{ name, terms }] = await app.cli.run(["card", "list"]);
    assert.equal(name, "research agent");
    assertHas(terms, {
      ...weekly("25.00"),
      perTxMax: "3.00",
      hosts: ["exa.ai"],
      merchants: [alice],
    });
  });

  await t.test("a Visa purchase is labelled as simulated, and a payee by its name", async () => {
    const { agent } = await app.issue(t, "Shopper", weekly("5"));
    await agent.pay(alice, "1");
    const order = { amount: "7", merchant: "Books", wait_seconds: 0 };
    const { payment_id: id } = await agent.call("fiat_pay", order);
    await go("#approvals/");
    await app.shows(/Simulated Visa at “Books”/, ".request");
    await app.screenshot("visa-request");
    await app.click("Approve");
    assertHas(await agent.outcome(id), { status: "confirmed" });
    await app.click("Ledger");
    await app.shows(/Simulated Visa at “Books”[\s\S]*Alice \(0x/, ".ledger");
    await app.screenshot("visa-ledger");
  });
});
