// Contract cards and single-use cards, from the form to the ledger.
import assert from "node:assert/strict";
import { test } from "node:test";
import { getAddress } from "viem";
import { assertHas } from "../support/agent.mjs";
import { atoms, newAddress, USDC } from "../support/chain.mjs";
import { deployUniswap, POOL_FEE, ROUTER, SWAP } from "../support/uniswap.mjs";
import { until } from "../support/wait.mjs";
import { PASSPHRASE } from "../support/wallet.mjs";
import { startDesktop } from "./harness/app.mjs";

test("contract cards in the window", async (t) => {
  const { app } = await startDesktop(t);
  const bought = getAddress(await deployUniswap(app.chain));
  const newCard = async (preset) => {
    await app.click("Home");
    await app.click("New card");
    if (!preset) return;
    await app.click(preset);
    const name = () => document.querySelector("#name").value;
    await until("the preset", async () => (await app.evaluate(name)) === preset);
  };
  const issue = async (name) => {
    await app.click("Review terms");
    await app.sign("Sign and issue");
    return app.cli.show(name);
  };

  await t.test("the swap preset trades, and the ledger has its calls and what moved", async () => {
    await newCard("Swap");
    await app.screenshot("swap-form");
    assertHas((await issue("Swap")).terms.contract, { swap: true, perTradeMax: "10.00" });
    const { token } = await app.cli.run(["card", "reveal", "Swap"], PASSPHRASE);
    const agent = await app.connect(t, token);
    const amount = String(atoms("4"));
    const order = [USDC, bought, POOL_FEE, app.status.account, amount, "0", "0"];
    const calls = [
      { target: USDC, method: "approve(address,uint256)", args: [ROUTER, amount] },
      { target: ROUTER, method: SWAP, args: [order] },
    ];
    assertHas(await agent.call("execute", { calls }), { status: "confirmed" });

    await app.click("Home");
    await app.shows(/4 swaps of up to 10\.00 left/, ".card-face");
    await app.click("Breakdown");
    await app.shows(/Swap/, ".risk");
    await app.screenshot("swap-home");
    await app.click("Ledger");
    await app.click("Contract call");
    await app.shows(/approve\(address,uint256\)[\s\S]*4000000[\s\S]*exactInputSingle/, "#calls");
    assert.match(await app.shows(/−4\.00 USDC/, "#balance-changes"), RegExp(`${bought}\\s+\\+39`));
    await app.evaluate(() => document.querySelector("#calls").scrollIntoView());
    await app.screenshot("swap-payment");
  });

  await t.test("an edit keeps the preset", async () => {
    await app.click("Swap");
    await app.click("Edit terms");
    await app.fill("Most for one trade", "20");
    await app.click("Review terms");
    await app.sign("Save changes");
    const { contract } = (await app.cli.show("Swap")).terms;
    assertHas(contract, { swap: true, perTradeMax: "20.00" });
    assert.deepEqual(contract.targets, [ROUTER]);
  });

  await t.test("listed contracts are checked beside their fields", async () => {
    const target = newAddress();
    await app.chain.rpc("anvil_setCode", target, "0x00");
    await newCard();
    await app.choose("Contract calls", "The contracts I list");
    await app.fill("Contracts", USDC);
    await app.fill("Methods", "stake(uint256, address)\uE007claim()");
    await app.click("Review terms");
    await app.shows(/USDC/, '[id="contract.targets-note"] .error');
    await app.screenshot("contract-form");
    await app.fill("Contracts", target);
    const { terms } = await issue("My agent");
    assert.deepEqual(terms.contract.selectors.toSorted(), ["claim()", "stake(uint256,address)"]);
    assertHas(terms.pay.period, { amount: "10.00" });
  });

  await t.test("the single-use preset issues a card for one payee", async () => {
    const payee = newAddress();
    await newCard("Single purchase");
    await app.fill("Payees", payee);
    const { terms } = await issue("Single purchase");
    assert.deepEqual([terms.maxUses, terms.merchants, terms.contract], [1, [payee], undefined]);
  });
});
