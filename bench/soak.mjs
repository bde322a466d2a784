// Many agents for many minutes, while the owner freezes and approves.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { isPurchase } from "../tests/support/books.mjs";
import { atoms, FEE_COLLECTOR, newAddress, sum } from "../tests/support/chain.mjs";
import { atOnce, until } from "../tests/support/wait.mjs";
import { PASSPHRASE, weekly } from "../tests/support/wallet.mjs";
import { openConnection, toolCall } from "./connection.mjs";
import { median, memoryMib } from "./measure.mjs";
import { openSocket } from "./owner.mjs";
import { printAmount, printTime, startTable } from "./table.mjs";

const AGENTS = 200;
const PAUSE_MS = 1_000;
const OWNER_PAUSE_MS = 5_000;
/** Of this many turns of an agent, one is a `pay`, and the rest take turns to read and to buy. */
const TURNS = 50;

/**
 * Any wrong answer ends the run.
 * @param {import("./main.mjs").World} world
 * @param {number} minutes
 */
export async function benchSoak(world, minutes) {
  const { wallet, chain } = world;
  const payee = newAddress();
  /** @type {string[]} */
  const tokens = [];
  while (tokens.length < AGENTS) tokens.push((await wallet.issue(weekly("25"))).token);
  const end = performance.now() + minutes * 60_000;
  let calls = 0;

  const agents = atOnce(AGENTS, async (index) => {
    const server = { mcpUrl: wallet.mcpUrl, token: tokens[index] };
    const [read, buy, pay] = await Promise.all(
      [
        toolCall(server, "card", {}, '"status":"active"'),
        toolCall(server, "paid_fetch", { url: `${world.sandboxUrl}/seller/ping` }, "pong"),
        toolCall(server, "pay", { to: payee, amount: "0.01" }, '"status":"confirmed"'),
      ].map(openConnection),
    );
    await sleep((index * PAUSE_MS * 10) / AGENTS);
    for (let turn = index; performance.now() < end; turn++, calls++) {
      await (turn % TURNS === 0 ? pay : [read, buy][turn % 2]).timeCall();
      await sleep(PAUSE_MS);
    }
    for (const connection of [read, buy, pay]) connection.close();
  });
  const [owner] = await Promise.all([actAsOwner(world, payee, end), agents]);

  await until("every payment to close", async () => atoms((await wallet.status()).held) === 0n);
  const rows = await wallet.ledger();
  const paid = rows.filter((row) => isPurchase(row) && row.status === "confirmed");
  for (const to of new Set(paid.map((row) => row.to))) {
    const booked = sum(paid.filter((row) => row.to === to).map((row) => atoms(row.amount)));
    assert.equal(booked, await chain.balance(to));
  }
  assert.equal(sum(rows.map((row) => atoms(row.fee))), await chain.balance(FEE_COLLECTOR));
  assert.deepEqual((await wallet.status()).alarms, []);

  const quarter = Math.ceil(owner.memory.length / 4);
  startTable(`${AGENTS} agents for ${minutes} minutes`, ["Figure"]);
  printAmount("Calls, none with a wrong answer", calls, "");
  printAmount("Ledger rows, equal to the chain", rows.length, "");
  printAmount("Resident MiB, second quarter", median(owner.memory.slice(quarter, 2 * quarter)), "");
  printAmount("Resident MiB, last quarter", median(owner.memory.slice(-quarter)), "");
  printTime("A freeze, to the card's refusal, slowest ms", Math.max(...owner.freezes), {
    atMost: 100,
  });
  printTime("An approval, to the agent's seeing it, slowest ms", Math.max(...owner.approvals), {
    atMost: 100,
  });
}

/**
 * @param {import("./main.mjs").World} world
 * @param {string} payee
 * @param {number} end
 */
async function actAsOwner(world, payee, end) {
  const { id, agent } = await world.issue(weekly("1", { perTxMax: "0.001" }));
  const socket = openSocket(world.wallet.home);
  /** @type {Record<"freezes" | "approvals" | "memory", number[]>} */
  const seen = { freezes: [], approvals: [], memory: [] };
  const request = { to: payee, amount: "0.01", wait_seconds: 0 };
  while (performance.now() < end) {
    await sleep(OWNER_PAUSE_MS);
    let start = performance.now();
    await socket.run({ freeze: { card: id } });
    assert.equal((await agent.call("pay", request)).code, "card_frozen");
    seen.freezes.push(performance.now() - start);
    await socket.run({ unfreeze: { card: id } }, PASSPHRASE);

    const { payment_id } = await agent.call("pay", { ...request, memo: `${start}` });
    start = performance.now();
    await socket.run({ approve: { payment_id, amount: "0.01", allow_seller: false } }, PASSPHRASE);
    assert.match((await agent.call("check_payment", { payment_id })).status, /pending|confirmed/);
    seen.approvals.push(performance.now() - start);
    seen.memory.push(memoryMib(world.wallet.child?.pid, "VmRSS"));
  }
  socket.close();
  return seen;
}
