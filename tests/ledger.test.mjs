// Searching, totalling and exporting the ledger, and the warnings that come of it.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { assertHas, NO_WAIT } from "./support/agent.mjs";
import { atoms, newAddress } from "./support/chain.mjs";
import { binary, run } from "./support/process.mjs";
import { atOnce } from "./support/wait.mjs";
import { PASSPHRASE, weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const DAY = 86_400;
const localDay = (seconds) => new Date(seconds * 1000).toLocaleDateString("sv");
const sum = (amounts) => amounts.reduce((total, amount) => total + atoms(amount), 0n);

test("the ledger's filters, totals and exports", async (t) => {
  const world = await startWorld(t);
  const { wallet } = world;
  const [first, second] = [await world.issue(weekly("10")), await world.issue(weekly("10"))];
  const { token } = await first.agent.call("issue_subcard", { name: "Helper", terms: {} });
  const [alice, bob] = [newAddress(), newAddress()];
  const ids = async (...filters) =>
    (await wallet.run(["ledger", ...filters])).map((row) => row.payment_id);

  const cafe = await first.agent.pay(alice, "1", { memo: "Café datasets 天気予報" });
  const formula = await (await world.connect(token)).pay(bob, "2", { memo: '=SUM(A1), "x";=1' });
  const url = `${world.sandboxUrl}/seller/report`;
  const report = await second.agent.call("paid_fetch", { url });
  await second.agent.outcome(report.payment_id);
  const asked = await second.agent.pay(alice, "11", { ...NO_WAIT, memo: "More datasets" });
  const [CAFE, FORMULA, REPORT, ASKED] = [cafe, formula, report, asked].map((it) => it.payment_id);

  await t.test("a search takes beginnings, any case, addresses and ids", async () => {
    for (const [search, expected] of [
      ["DATA", [ASKED, CAFE]],
      ["datasets cafe", [CAFE]],
      ["予報", [CAFE]],
      ['"sum" (a1*', [FORMULA]],
      ["seller/report", [REPORT]],
      [bob.slice(0, 8), [FORMULA]],
      [cafe.tx, [CAFE]],
      [FORMULA, [FORMULA]],
      ["nothing", []],
    ]) {
      assert.deepEqual(await ids("--search", search), expected, search);
    }
  });

  await t.test("filters combine, and follow a payment that changes", async () => {
    assert.deepEqual(await ids("--payee", ` ${alice} `), [ASKED, CAFE]);
    assert.deepEqual(await ids("--payee", url), [REPORT]);
    await wallet.run(["contact", "add", "Bob", bob], PASSPHRASE);
    assert.deepEqual(await ids("--payee", "bob"), [FORMULA]);
    assert.deepEqual(await ids("--card", first.id, "--state", "paid"), [FORMULA, CAFE]);
    assert.deepEqual(await ids("--payee", alice, "--network", "sandbox", "--limit", "1"), [ASKED]);
    assert.deepEqual(await ids("--network", "base"), []);
    assert.deepEqual(await ids("--state", "waiting"), [ASKED]);
    await wallet.run(["deny", ASKED]);
    assert.deepEqual(await ids("--state", "waiting"), []);
    assert.deepEqual(await ids("--state", "denied"), [ASKED]);
  });

  await t.test("days are local, and both ends count", async () => {
    const [day, search] = [localDay(cafe.created_at), ["--search", "cafe"]];
    assert.deepEqual(await ids(...search, "--from", day, "--to", day), [CAFE]);
    assert.deepEqual(await ids("--to", localDay(cafe.created_at - 2 * DAY)), []);
    assert.deepEqual(await ids(...search, "--from", localDay(cafe.created_at + 2 * DAY)), []);
  });

  await t.test("a filter that cannot be read is named", async () => {
    for (const [field, ...filters] of [
      ["from", "--from", "01/02/2027"],
      ["to", "--from", "2027-02-01", "--to", "2027-01-01"],
      ["payee", "--payee", "0x12"],
      ["search", "--search", "***"],
      ["card", "--card", "Nobody"],
    ]) {
      assertHas(await wallet.refusal(["ledger", ...filters]), { field });
    }
  });

  const assertTotals = async () => {
    const totals = await wallet.run(["ledger", "--totals"]);
    const paid = (await wallet.ledger()).filter((row) => row.status === "confirmed");
    const spent = sum(paid.flatMap((row) => [row.amount, row.fee]));
    assert.equal(sum(totals.days.map((day) => day.amount)), spent);
    assert.equal(totals.days.length, 30);
    assertHas(totals.cards[0], { name: "Card 1", amount: (await wallet.show(first.id)).spent });
    const sellers = totals.sellers.map((seller) => seller.name.toLowerCase());
    assert.deepEqual(sellers, [bob.toLowerCase(), alice.toLowerCase(), new URL(url).host]);
  };
  await t.test("totals equal the rows, and divide a card among its sub-cards", async () => {
    await assertTotals();
    const { cards } = await wallet.run(["ledger", "--totals", "--card", first.id]);
    assert.deepEqual(
      cards.map((card) => card.name),
      ["Helper", "Card 1"],
    );
  });

  await t.test("a memo in CSV cannot become a formula", async () => {
    const csv = ["ledger", "--csv", "--payee", bob];
    const { stdout } = await run(binary("purser"), csv, { env: wallet.env });
    assert.match(stdout, /^\ufefftime,payment_id,.*\n.*,"'=SUM\(A1\), ""x"";'=1",.*\n$/);
  });

  await t.test("a damaged index is made again", async () => {
    await wallet.stop("SIGTERM");
    for (const file of ["ledger-index.sqlite", "ledger-index.sqlite-wal"]) {
      writeFileSync(join(wallet.home, "sandbox/wallet", file), "not a database ".repeat(100));
    }
    await wallet.start();
    assert.deepEqual(await ids("--search", "datasets"), [ASKED, CAFE]);
    await assertTotals();
  });
});

test("warnings and look-alikes", async (t) => {
  const world = await startWorld(t);
  const warnings = async () =>
    (await world.wallet.run(["warnings"])).map((warning) => warning.message).join("\n");
  const expiry = Math.floor(Date.now() / 1000) + 3 * DAY;
  const { agent } = await world.issue(weekly("10", { expiry }));
  const payee = `0xabcd${"1".repeat(32)}ef01`;

  await t.test("at 80% of a budget, and not before", async () => {
    await agent.pay(payee, "7.90");
    assert.equal(await warnings(), "");
    await agent.pay(payee, "0.08");
    assert.match(await warnings(), /^“Card 1” has 2\.00 of its 10\.00 USDC left until/);
  });

  await t.test("an address with a known payee's two ends", async () => {
    for (const to of [`0xabcd${"2".repeat(32)}ef01`, payee, newAddress()]) {
      await agent.pay(to, "5", NO_WAIT);
    }
    const [twin, ...others] = (await world.wallet.approvals()).map((it) => it.payee.look_alikes);
    assert.match(twin.join(), new RegExp(`looks like ${payee}`, "i"));
    assert.deepEqual(others, [[], []]);
    const { stdout } = await run(binary("purser"), ["approvals"], { env: world.wallet.env });
    assert.match(stdout, /Caution +This address looks like/);
  });

  await t.test("an address with the two ends of a contact that was never paid", async () => {
    await world.wallet.run(["contact", "add", "Carol", `0x1234${"1".repeat(32)}5678`], PASSPHRASE);
    await agent.pay(`0x1234${"2".repeat(32)}5678`, "5", NO_WAIT);
    const cautions = (await world.wallet.approvals()).flatMap((it) => it.payee.look_alikes);
    assert.match(cautions.join(), /looks like 0x12341/);
  });

  await t.test("the tenth identical payment", async () => {
    const repeat = (key) => agent.pay(payee, "0.01", { idempotency_key: `repeat ${key}` });
    await atOnce(9, repeat);
    assert.doesNotMatch(await warnings(), /loop/);
    await repeat(9);
    assert.match(await warnings(), /stuck in a loop/);
  });

  await t.test("a card's last day", async () => {
    assert.doesNotMatch(await warnings(), /expires/);
    await world.skip(2.5 * DAY);
    assert.match(await warnings(), /“Card 1” expires on/);
  });

  await t.test("a balance far below what cards may spend", async () => {
    assert.doesNotMatch(await warnings(), /balance/);
    await world.issue(weekly("6000"));
    assert.match(await warnings(), /The balance on sandbox is low/);
  });
});
