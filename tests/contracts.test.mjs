// Contract cards and the swap preset, on Uniswap's own bytecode.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { encodeFunctionData, erc20Abi, getAddress, maxUint256, parseAbi } from "viem";
import { assertHas } from "./support/agent.mjs";
import { atoms, MANAGER, newAddress, USDC } from "./support/chain.mjs";
import { deployUniswap, POOL_FEE, ROUTER, SWAP } from "./support/uniswap.mjs";
import { until } from "./support/wait.mjs";
import { PASSPHRASE, weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const { wallet, chain, issue, connect } = await startWorld({ after });
const TOKEN = getAddress(await deployUniswap(chain));
/** A contract that accepts any call. */
const NOTEBOOK = newAddress();
await chain.rpc("anvil_setCode", NOTEBOOK, "0x00");

const swapCard = (maxUses) => ({ contract: { swap: true, perTradeMax: "10" }, maxUses });

const approve = (amount, spender = ROUTER, target = USDC) => ({
  target,
  method: "approve(address,uint256)",
  args: [spender, String(amount)],
});

function swap(amount, { recipient = wallet.account, atLeast = 0n, tokens = [USDC, TOKEN] } = {}) {
  const args = [[...tokens, POOL_FEE, recipient, String(amount), String(atLeast), "0"]];
  return { target: ROUTER, method: SWAP, args };
}

const trade = (amount, options) => [approve(amount), swap(amount, options)];
const execute = (agent, calls, more = {}) => agent.call("execute", { calls, ...more });

/** @returns {Promise<bigint>} */
const erc20 = (address, functionName, ...args) =>
  chain.client.readContract(/** @type {any} */ ({ address, abi: erc20Abi, functionName, args }));
const allowance = () => erc20(USDC, "allowance", wallet.account, ROUTER);

test("a swap card trades on Uniswap as often as it may, and the ledger has what really moved", async () => {
  const { id, agent } = await issue(swapCard(2));
  const answer = await execute(agent, trade(atoms("10")));
  assertHas(answer, { status: "confirmed", amount: "10.00", fee: "0.01" });
  const bought = await erc20(TOKEN, "balanceOf", wallet.account);
  assert.ok(bought > atoms("9.9"));
  assert.equal(await allowance(), 0n);

  const [row] = await wallet.ledger(id);
  assert.deepEqual(
    row.calls.map(({ target, method }) => [target, method]),
    [
      [USDC, "approve(address,uint256)"],
      [ROUTER, SWAP],
    ],
  );
  const changes = Object.fromEntries(row.balance_changes.map(({ token, atoms }) => [token, atoms]));
  assert.deepEqual(changes, { [USDC]: "-10000000", [TOKEN]: String(bought) });

  assertHas(await execute(agent, trade(1000n)), { status: "confirmed" });
  assertHas(await execute(agent, trade(1000n)), { code: "uses_exhausted" });
});

test("a swap card counts as its trades and its daily fees in what is at risk", async () => {
  const { id } = await issue(swapCard(5));
  const line = (await wallet.status()).at_risk_by_source.find(({ card_id }) => card_id === id);
  assertHas(line, { amount: "51.00", refill_per_day: "1.00" });
});

test("calls outside the terms are refused by name, and cost nothing", async () => {
  const { id, agent } = await issue(swapCard(5));
  const transfer = { target: USDC, method: "transfer(address,uint256)", args: [newAddress(), "1"] };
  for (const [calls, code] of [
    [trade(atoms("10.000001")), "per_trade_exceeded"],
    [[approve(atoms("6")), approve(atoms("6"))], "per_trade_exceeded"],
    [[approve(maxUint256)], "per_trade_exceeded"],
    [[approve(2n), swap(1n), swap(1n)], "per_trade_exceeded"],
    [[approve(1n, newAddress())], "spender_not_allowed"],
    [[approve(1n, ROUTER, TOKEN)], "token_not_allowed"],
    [[swap(1n, { tokens: [TOKEN, USDC] })], "token_not_allowed"],
    [trade(1000n, { recipient: newAddress() }), "merchant_not_allowed"],
    [[{ ...swap(1n), target: NOTEBOOK }], "target_not_allowed"],
    [[transfer], "method_not_allowed"],
    [[{ ...swap(1n), value: "1" }], "invalid_request"],
    [Array(6).fill(approve(1n)), "invalid_request"],
    [[], "invalid_request"],
  ]) {
    assertHas(await execute(agent, calls), { status: "refused", code });
  }
  assertHas(await agent.pay(newAddress(), "1"), { status: "refused" });
  assert.deepEqual(await wallet.ledger(id), []);
});

test("calls are simulated first, and land together or not at all", async () => {
  const { agent } = await issue(swapCard(1));
  const balance = await chain.balance(wallet.account);
  const greedy = trade(atoms("1"), { atLeast: atoms("2") });
  for (const dry_run of [true, false]) {
    assertHas(await execute(agent, greedy, { dry_run }), { message: /Too little received/ });
  }
  assertHas(await execute(agent, trade(atoms("1")), { dry_run: true }), { status: "quote" });
  assert.deepEqual([await allowance(), await chain.balance(wallet.account)], [0n, balance]);
  assertHas(await agent.card(), { uses_remaining: 1 });
});

test("a card that pays and calls takes tuples, arrays and raw data under canonical signatures", async () => {
  const typed = "function note(uint[] amounts, (address who, string text) entry)";
  const canonical = "note(uint256[],(address,string))";
  const contract = { targets: [NOTEBOOK], selectors: [typed] };
  const { agent } = await issue(weekly("5", { contract }));
  assert.deepEqual((await agent.card()).terms.contract.selectors, [canonical]);

  const args = [
    ["1", "2"],
    [NOTEBOOK, "héllo"],
  ];
  const data = encodeFunctionData({
    abi: parseAbi([`function ${canonical}`]),
    args: [
      [1n, 2n],
      [NOTEBOOK, "héllo"],
    ],
  });
  const raw = { target: NOTEBOOK, data };
  const answer = await execute(agent, [
    { target: NOTEBOOK, method: typed, args },
    raw,
    raw,
    raw,
    raw,
  ]);
  assertHas(answer, { status: "confirmed", amount: "0.00" });
  assert.deepEqual(answer.calls, Array(5).fill({ target: NOTEBOOK, method: canonical, args }));
  assertHas(await execute(agent, [{ ...raw, data: `${data}00` }]), { code: "invalid_request" });
  assertHas(await agent.pay(newAddress(), "4.98"), {
    status: "confirmed",
    remaining_this_period: "0.00",
  });
});

test("a sub-card's lower perTradeMax holds, and a higher one is refused", async () => {
  const { agent } = await issue(swapCard(5));
  const narrow = (perTradeMax) =>
    agent.call("issue_subcard", { name: "Trader", terms: { contract: { perTradeMax } } });
  assertHas(await narrow("11"), { code: "exceeds_parent_terms", field: "contract.perTradeMax" });
  const child = await connect((await narrow("2")).token);
  assertHas(await execute(child, trade(atoms("2.01"))), { code: "per_trade_exceeded" });
  assertHas(await execute(child, trade(atoms("2"))), { status: "confirmed" });
  assertHas(await agent.card(), { uses_remaining: 4 });
});

test("terms that amount to full control, or that bound no loss, are refused at issuance", async () => {
  const scope = { targets: [NOTEBOOK], selectors: ["note()"] };
  const permit2 = "0x000000000022D473030F116dDEE9F6B43aC78BA3";
  for (const [change, field] of [
    ...[wallet.account, MANAGER, USDC, permit2].map((target) => [
      { targets: [target] },
      "contract.targets[0]",
    ]),
    [{ selectors: ["multicall(bytes[])"] }, "contract.selectors[0]"],
    [{ selectors: ["approve(address,uint256)"] }, "contract.selectors[0]"],
    [{ selectors: ["note(uint7"] }, "contract.selectors[0]"],
    [{ selectors: ["note(uint256)claim()"] }, "contract.selectors[0]"],
    [{ tokens: [USDC] }, "contract.perTradeMax"],
    [{ tokens: [USDC], perTradeMax: "1" }, "maxUses"],
  ]) {
    const terms = JSON.stringify({ contract: Object.assign({ ...scope }, change) });
    const args = ["card", "issue", "--name", "Wide", "--terms", terms];
    assertHas(await wallet.refusal(args, PASSPHRASE), { code: "invalid_terms", field });
  }
});

test("revoking clears the allowance that a card left", async () => {
  const { id, agent } = await issue(swapCard(5));
  const answer = await execute(agent, [approve(atoms("7")), swap(atoms("3"))]);
  assertHas(answer, { status: "confirmed", amount: "3.00" });
  assert.equal(await allowance(), atoms("4"));
  await wallet.run(["card", "revoke", id]);
  await until("the card to end on-chain", async () => !(await wallet.show(id)).live_on_chain);
  assert.equal(await allowance(), 0n);
});
