// The relayer's quotes and quirks, and the ceiling on its fee.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertHas } from "../support/agent.mjs";
import { atoms, newAddress, RELAY_FEE } from "../support/chain.mjs";
import { until } from "../support/wait.mjs";
import { weekly } from "../support/wallet.mjs";
import { startSeller } from "./network.mjs";
import { feeOf, rpcError } from "./relayer.mjs";
import { startOnBase } from "./wallet.mjs";

const PLACEHOLDER = `0x${"00".repeat(65)}`;

test("the relayer", async (t) => {
  const { base, chain, relayer, wallet } = await startOnBase(t);
  const { agent } = await wallet.card();
  t.afterEach(() => {
    relayer.fee = RELAY_FEE;
    relayer.front.seen.length = 0;
  });
  const assertPaidOnce = async (fee = "0.01") => {
    const payee = newAddress();
    const { payment_id: id } = await agent.pay(payee, "1");
    assertHas(await agent.outcome(id), { status: "confirmed", fee, code: undefined });
    assert.equal(await chain.balance(payee), atoms("1"));
  };

  await t.test("gets the upgrade alone, and no signature in an estimate", async () => {
    await assertPaidOnce();
    const [upgrade, payment] = relayer.asked("send");
    assertHas(upgrade.authorizationList[0], { chainId: "0x2105" });
    assertHas(payment, { chainId: "8453", authorizationList: undefined, taskId: /^0x.{64}$/ });
    const links = relayer
      .asked("estimate")
      .flatMap(({ transactions }) => transactions.flatMap((entry) => entry.permissionContext));
    assert.deepEqual([...new Set(links.map((link) => link.signature))], [PLACEHOLDER]);
  });

  await t.test("is asked again with the fee that it quoted", async () => {
    relayer.fee = atoms("0.012821");
    await assertPaidOnce("0.012821");
    assert.deepEqual(relayer.asked("estimate").map(feeOf), [RELAY_FEE, relayer.fee]);
  });

  await t.test("gets no signature if it raises its fee at every quote", async (t) => {
    const estimate = relayer.estimate.bind(relayer);
    t.mock.method(relayer, "estimate", (bundle) => {
      relayer.fee += 1n;
      return estimate(bundle);
    });
    assertHas(await agent.pay(newAddress(), "1"), { status: "failed", message: /every quote/ });
    assert.deepEqual(relayer.asked("send"), []);
  });

  for (const [quirk, firstAnswer] of Object.entries({
    "its quote has expired": () => rpcError(4204, "Quote expired"),
    "it limits its rate": () => rpcError(4203, "Rate limited"),
    "its answer is lost": (bundle) => relayer.relay(bundle).then(() => Promise.reject()),
  })) {
    await t.test(`gets the same task again when ${quirk}`, async (t) => {
      t.mock.method(relayer, "send", firstAnswer, { times: 1 });
      await assertPaidOnce();
      const sends = await until(
        "the second send",
        () => relayer.asked("send")[1] && relayer.asked("send"),
      );
      assertHas(sends[1], { taskId: sends[0].taskId, transactions: sends[0].transactions });
    });
  }

  await t.test("is not believed when it refuses a payment, and then lands it", async (t) => {
    t.mock.method(relayer, "send", () => rpcError(4211, "Simulation failed"));
    const paid = await agent.pay(newAddress(), "1");
    assertHas(paid, { status: "pending", message: /may not land/ });
    assertHas(await agent.card(), { held: "1.01" });
    await relayer.relay(relayer.asked("send")[0]);
    assertHas(await agent.outcome(paid.payment_id), { status: "confirmed" });
  });

  await t.test("with a fee above the ceiling, `pay` waits for the owner", async () => {
    relayer.fee = atoms("0.40");
    const asked = await agent.pay(newAddress(), "1", { wait_seconds: 0 });
    await wallet.untilState(asked.payment_id, "awaiting_approval");
    assertHas(await agent.check(asked.payment_id, { wait_seconds: 0 }), { code: "fee_too_high" });
    assertHas((await wallet.approvals())[0], { fee: "0.40" });
    assert.deepEqual(relayer.asked("send"), []);
    assertHas(await wallet.approve(asked.payment_id), { status: "confirmed", fee: "0.40" });
  });

  await t.test("cannot name a new price once the owner has approved", async () => {
    relayer.fee = atoms("0.40");
    const { payment_id: id } = await agent.pay(newAddress(), "1", { wait_seconds: 0 });
    await wallet.untilState(id, "awaiting_approval");
    relayer.fee = atoms("3");
    await wallet.attempt(["approve", id], wallet.passphrase);
    await wallet.untilState(id, "awaiting_approval");
    assertHas((await wallet.approvals())[0], { fee: "3.00" });
    assert.deepEqual(relayer.asked("send"), []);
    await wallet.run(["deny", id]);
  });

  await t.test(
    "with a fee above the ceiling, so does a purchase that needs a top-up",
    async (t) => {
      const seller = await startSeller(t, [base]);
      const { agent } = await wallet.card(weekly("5", { hosts: [seller.host] }));
      relayer.fee = atoms("0.40");
      const { payment_id: id } = await agent.fetch(seller.url, { wait_seconds: 0 });
      await wallet.untilState(id, "awaiting_approval");
      assertHas((await wallet.approvals())[0], { fee: "0.40", amount: "0.01" });
      assert.deepEqual([relayer.asked("send"), seller.payments], [[], []]);
      await wallet.approve(id);
      assertHas(await agent.outcome(id), { status: "confirmed", delivered: true });
      assert.equal(feeOf(relayer.asked("send")[0]), relayer.fee);
    },
  );

  await t.test("is paid up to a ceiling that the owner has raised", async () => {
    relayer.fee = atoms("0.40");
    await wallet.owner("limits", "--fee-ceiling", "0.5");
    await assertPaidOnce("0.40");
    await wallet.assertBooks();
    assertHas(await wallet.status(), { alarms: [] });
  });
});
