// The promise that the ledger equals the chain, to the atom.
import assert from "node:assert/strict";
import { atoms, FEE_COLLECTOR, sum } from "./chain.mjs";
import { until } from "./wait.mjs";

/** @param {{ kind: string }} row */
export const isPurchase = (row) => ["pay", "fetch", "execute"].includes(row.kind);

/**
 * Waits until no payment is open, then compares every transfer out of the account and its floats
 * with the ledger. Gives the confirmed purchases.
 * @param {import("./wallet.mjs").Cli} wallet
 * @param {import("./chain.mjs").Chain} chain
 */
export function assertLedgerEqualsChain(wallet, chain) {
  // The two are read at different moments, and a refill or sweep may land in between.
  return until("the ledger to equal the chain", () => compare(wallet, chain));
}

/**
 * @param {import("./wallet.mjs").Cli} wallet
 * @param {import("./chain.mjs").Chain} chain
 */
async function compare(wallet, chain) {
  // What a phone paid was never the account's.
  const rows = (await wallet.ledger()).filter((row) => !row.paid_from);
  const open = rows.filter((row) => row.status === "pending");
  assert.deepEqual(open, [], "payments are still open");
  const confirmed = rows.filter((row) => row.status === "confirmed");
  const purchases = confirmed.filter(isPurchase);

  const status = await wallet.status();
  const outsiders = new Set([FEE_COLLECTOR, ...purchases.map((row) => row.to)]);
  const drawn = await chain.transfers({ from: status.account });
  // Whoever else the account paid must be a float, and is checked as one below.
  const payers = [...new Set(drawn.map(({ to }) => to))].filter((to) => !outsiders.has(to));
  const own = [status.account, ...payers];
  const spent = (await chain.transfers({ from: own })).filter(({ to }) => !own.includes(to));

  const fees = spent.filter(({ to }) => to === FEE_COLLECTOR);
  const paid = spent.filter(({ to }) => to !== FEE_COLLECTOR);
  assert.deepEqual(
    {
      purchases: purchases.map((row) => `${row.tx} ${row.to} ${atoms(row.amount)}`).sort(),
      fees: sum(confirmed.map((row) => atoms(row.fee ?? "0"))),
      balance: atoms(status.balance),
      floats: atoms(status.floats),
    },
    {
      purchases: paid.map(({ tx, to, value }) => `${tx} ${to} ${value}`).sort(),
      fees: sum(fees.map(({ value }) => value)),
      balance: await chain.balance(status.account),
      floats: sum(await Promise.all(payers.map((payer) => chain.balance(payer)))),
    },
  );
  return purchases;
}
