// Gives a wallet a long past or many cards.
import { execFileSync } from "node:child_process";
import { join } from "node:path";

const DATABASE = "sandbox/wallet/wallet.sqlite";
const WALLET_TALLY = 1;
/** A payment's id is its second, shifted by this. */
const ID_TIME_SHIFT = 30;

/**
 * Copies the newest payment `rows` times at one atom each, a second apart and all before the wallet
 * began, with the counters that such a past leaves. The wallet must be stopped.
 * @param {string} home
 * @param {number} rows
 */
export function seedLedger(home, rows) {
  const input = `
    BEGIN;
    CREATE TEMP TABLE model AS SELECT * FROM payments WHERE kind = 'pay' ORDER BY id DESC LIMIT 1;
    CREATE TEMP TABLE counters AS SELECT card AS tally FROM model UNION SELECT ${WALLET_TALLY};
    CREATE TEMP TABLE past AS
      WITH RECURSIVE steps (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM steps WHERE n < ${rows})
      SELECT n, (SELECT min(anchor) FROM cards) - ${rows} - 1 + n AS second FROM steps;

    INSERT INTO payments
        (id, kind, state, network, card, created_at, amount, fee, payee, block, block_hash, detail)
      SELECT second << ${ID_TIME_SHIFT}, kind, 'final', network, card, second, 1, 0, payee, block,
        block_hash, detail
      FROM past, model;
    INSERT INTO card_payments SELECT card, second << ${ID_TIME_SHIFT} FROM past, model;
    UPDATE tallies SET spent = spent + ${rows}, uses = uses + ${rows} WHERE id IN counters;
    UPDATE tally_history SET total = total + ${rows} WHERE tally IN counters;
    INSERT INTO tally_history SELECT tally, second, n FROM counters, past;
    COMMIT;
    SELECT count(*) FROM payments;`;
  const count = Number(execFileSync("sqlite3", ["-bail", join(home, DATABASE)], { input }));
  if (!(count > rows)) throw new Error(`The ledger has ${count} rows after seeding ${rows}`);
}

/**
 * Gives the seeded payments memos and 200 sellers, and denies one in a thousand.
 * @param {string} home
 */
export function varyLedger(home) {
  const input = `
    UPDATE payments SET
      memo = iif(n % 2, 'Weather', 'Market') || ' dataset n' || n,
      url = 'https://api.seller' || (n % 200) || '.example/v1/report',
      state = iif(n % 1000, state, 'denied')
    FROM (SELECT id AS seeded, row_number() OVER (ORDER BY id) AS n FROM payments WHERE amount = 1)
    WHERE id = seeded;`;
  execFileSync("sqlite3", ["-bail", join(home, DATABASE)], { input });
}

/**
 * Issues sub-cards until the wallet has `cards`, in lines `levels` deep that share one root. Gives
 * the token of a deepest card.
 * @param {import("./main.mjs").World} world
 * @param {string} rootToken
 * @param {{ cards: number, levels: number }} shape
 * @returns {Promise<string>}
 */
export async function seedCards(world, rootToken, { cards, levels }) {
  const root = await world.connect(rootToken);
  let deepest = rootToken;
  for (let issued = 1; issued < cards; ) {
    let parent = root;
    for (let level = 2; level <= levels && issued < cards; level++) {
      const child = await parent.call("issue_subcard", { name: `Card ${++issued}`, terms: {} });
      if (!child.token) throw new Error(`Card ${issued} was refused: ${child.message}`);
      if (level === levels) deepest = child.token;
      else parent = await world.connect(child.token);
    }
  }
  return deepest;
}
