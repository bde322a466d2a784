// What the window asks of a long ledger, timed over the owner's socket.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { binary } from "../tests/support/process.mjs";
import { until } from "../tests/support/wait.mjs";
import { median, memoryMib } from "./measure.mjs";
import { openSocket } from "./owner.mjs";
import { seedLedger, varyLedger } from "./seed.mjs";
import { printAmount, printTime, startTable } from "./table.mjs";

const ROUNDS = 11;
const INDEXING_PATIENCE_MS = 3_600_000;

/**
 * Seeded rows are indexed in the background, which must not run under a measurement.
 * @param {{ home: string }} wallet
 */
export async function untilIndexed({ home }) {
  const { run, close } = openSocket(home);
  const isDone = async () => !(await run({ history: { spending: {} } })).indexing;
  await until("the index", isDone, INDEXING_PATIENCE_MS);
  close();
}

/**
 * Gives the seconds that an export takes, and the most memory that the command had.
 * @param {string} home
 * @param {number} rows
 */
async function timeExport(home, rows) {
  const started = performance.now();
  const args = ["ledger", "--csv", "--limit", String(rows)];
  const child = spawn(binary("purser"), args, { env: { PURSER_HOME: home } });
  let [lines, mib] = [0, 0];
  for await (const _line of createInterface(child.stdout)) {
    // The command cannot have ended while it has more to write than a pipe holds.
    if (++lines === rows - 2_000) mib = memoryMib(child.pid, "VmHWM");
  }
  if (lines !== rows + 1) throw new Error(`The export has ${lines} lines for ${rows} payments`);
  return { seconds: (performance.now() - started) / 1000, mib };
}

/**
 * @param {import("../tests/support/wallet.mjs").Wallet} wallet With one payment, to `payee`.
 * @param {string} payee
 * @param {number} rows
 */
export async function benchLedgerQueries(wallet, payee, rows) {
  const [{ card_id: card }] = await wallet.run(["card", "list"]);
  await wallet.stop("SIGTERM");
  seedLedger(wallet.home, rows);
  varyLedger(wallet.home);
  await wallet.start();
  const { run, close } = openSocket(wallet.home);
  const day = new Date(Date.now() - rows * 500).toLocaleDateString("sv");
  /** @param {object} query */
  const search = (query) => ({ search: { query, limit: 50 } });

  startTable(`The window's queries over ${rows} payments`, ["Figure"]);
  const started = performance.now();
  await untilIndexed(wallet);
  printAmount("Indexing them from nothing, s", (performance.now() - started) / 1000, "s");

  /** @type {[string, object | string, (reply: any) => boolean][]} */
  const queries = [
    ["First page", search({}), (it) => it.payments.length === 50],
    ["One card on one day", search({ card, from: day, to: day }), (it) => it.payments.length > 0],
    ["A rare state", search({ state: "denied" }), (it) => it.payments[0].state === "denied"],
    ["One seller", search({ payee: "api.seller7.example" }), (it) => it.payments.length > 0],
    ["A common word", search({ search: "data" }), (it) => it.payments.length === 50],
    ["One rare word", search({ search: "n1234" }), (it) => it.payments.length === 1],
    [
      "Every filter at once",
      search({ search: "weather", card, state: "confirmed", network: "sandbox", payee, from: day }),
      (it) => it.payments.length === 50,
    ],
    [
      "Two words, each in half of the rows and never together",
      search({ search: "weather market" }),
      (it) => it.payments.length === 0,
    ],
    ["Chart and totals", { spending: {} }, (it) => it.sellers.length > 1],
    ["Warnings", "warnings", Array.isArray],
  ];
  for (const [name, command, isRight] of queries) {
    const times = [];
    while (times.length < ROUNDS) {
      const start = performance.now();
      const reply = await run({ history: command });
      times.push(performance.now() - start);
      if (!isRight(reply)) throw new Error(`${name}: ${JSON.stringify(reply).slice(0, 500)}`);
    }
    printTime(`${name}, median ms`, median(times), { atMost: 100 });
  }
  close();

  const [tenth, all] = [
    await timeExport(wallet.home, rows / 10),
    await timeExport(wallet.home, rows),
  ];
  printAmount("CSV export of all, s", all.seconds, "s");
  printAmount("Its peak memory over that for a tenth", all.mib / tenth.mib, "x", { atMost: 1.2 });
}
