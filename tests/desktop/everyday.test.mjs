// What keeps the app useful after its first hour: the ledger, warnings and its place on the desktop.
import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { seedCards } from "../../bench/seed.mjs";
import { NO_WAIT } from "../support/agent.mjs";
import { newAddress } from "../support/chain.mjs";
import { stop } from "../support/process.mjs";
import { until } from "../support/wait.mjs";
import { weekly } from "../support/wallet.mjs";
import { App, MAIN, occupyPort, startDesktop } from "./harness/app.mjs";

const DAY = 86_400;

test("the first steps, the ledger and warnings", async (t) => {
  const { session, notifications, tray, app } = await startDesktop(t);
  const payee = `0xabcd${"1".repeat(32)}ef01`;
  let agent, token;

  await t.test("four clicks give a card, and Home leads to a payment and an approval", async () => {
    await app.click("Issue your first card");
    await app.click("Review terms");
    await app.sign("Sign and issue");
    await app.click("Copy");
    token = /Bearer ([^"]+)"/.exec(await app.shows(/Bearer/, ".copy-line"))[1];
    await app.click("Home");
    await app.shows(/Connect an agent/, ".guide [aria-current]");

    agent = await app.connect(t, token);
    await agent.card();
    const follow = async (product, options) => {
      const line = await app.shows(product, ".guide .copy-line");
      return agent.call("paid_fetch", { url: /http\S+/.exec(line)[0], ...options });
    };
    await follow(/seller\/report/);
    await follow(/seller\/audit/, NO_WAIT);
    await app.shows(/A request waits/, ".guide");
    await tray.click(/^Approve/);
    await app.shows(/That is the whole job/, ".guide");
    await app.loses(".banner.warn");
    await app.click("Hide");
    await app.loses(".guide");
  });

  await t.test("the ledger is searched, filtered, totalled and exported", async () => {
    await agent.pay(payee, "1.25", { memo: "=Weather datasets" });
    await app.click("Ledger");
    await app.shows(/1\.26/, ".ranking");
    const { days } = await app.cli.run(["ledger", "--totals"]);
    await app.shows(new RegExp(`^${days.at(-1).amount} USDC`), "#spent");

    await app.fill("Search", "weath");
    await app.shows(/^[^\n]*Weather datasets”$/, ".ledger td small:not(:empty):has(bdi)");
    await app.shows(/^Paid$/, ".ledger .pill");
    for (const [format, row] of [
      ["CSV", /^.*\n.*,'=Weather datasets,.*\n$/],
      ["JSON", /^\[\{.*"memo":"=Weather datasets".*\}\]\n$/],
    ]) {
      await app.click(`Export ${format}`);
      const saved = await app.shows(new RegExp(`Saved 1 payment .*${format}`, "i"), ".banner.good");
      assert.match(readFileSync(/ as (.+)/.exec(saved)[1], "utf8"), row);
    }

    await app.click("Filters");
    await app.choose("State", "Denied");
    await app.shows(/No payment matches/);
    await app.fill("First day", "01/02/2027");
    await app.click("Apply");
    await app.shows(/is not a date/, "#from-note");
    await app.click("Clear");
    await app.click("0x");
    await app.shows(/Sent[\s\S]*\d:\d\d:\d\d[\s\S]*Confirmed/, ".steps");
  });

  await t.test("a look-alike is called one, and a lapsed request is listed", async () => {
    await agent.pay(`0xabcd${"2".repeat(32)}ef01`, "3", NO_WAIT);
    await notifications.newest(/a look-alike of a payee/);
    await app.click("Approvals");
    await app.shows(new RegExp(`looks like ${payee}`, "i"), ".look-alike");

    // The chain's clock is now ten minutes ahead of this computer's.
    await app.chain.skip(600);
    await app.shows(/Lapses in [45] minutes/, ".request");
    await app.chain.skip(600);
    await app.shows(/3\.00/, "#lapsed");
    await app.click("Home");
    await app.shows(/1 request lapsed/, "#lapsed-banner");
    await app.click("See which");
    await app.click("Dismiss");
    await app.loses("#lapsed");
  });

  await t.test("a low budget is notified, and stays on Home", async () => {
    const tight = await app.issue(t, "Tight", weekly("1"));
    await tight.agent.pay(newAddress(), "0.85");
    await notifications.newest(/“Tight” has 0\.14 of its 1\.00 USDC left/);
    await app.click("Home");
    await app.shows(/“Tight” has 0\.14/, ".warning");
  });

  await t.test("the daily summary is about yesterday", async () => {
    await app.click("Settings");
    await app.click("Daily summary");
    const { printed } = notifications.daemon;
    await until("the summary", () => /Yesterday in Purser[^}]*Nothing was/.test(printed.stdout));
    assert.equal(printed.stdout.match(/body: .*“Tight” has/g).length, 1);
    const yesterday = new Date(Date.now() - DAY * 1000).toLocaleDateString("sv");
    const remembered = () => readFileSync(join(session.env.PURSER_HOME, "desktop.json"), "utf8");
    await until("it to be noted", () => JSON.parse(remembered()).summarised === yesterday);
  });

  await t.test("many cards are drawn a few at a time, and found by name", async () => {
    const cards = Number(process.env.PURSER_TEST_CARDS ?? 40);
    await seedCards({ connect: (it) => app.connect(t, it) }, token, { cards, levels: 2 });
    await app.click("Home");
    await app.shows(new RegExp(`Show older \\(${cards - 5}\\)`), ".tree");
    await app.evaluate(() => {
      const box = document.querySelector(".find-card");
      box.value = "tight";
      box.dispatchEvent(new Event("input", { bubbles: true }));
    });
    await app.shows(/^Tight$/, ".card-name");
  });

  await t.test("the window opens as it was left", async () => {
    const size = async () => {
      const id = await session.windowOpens(MAIN);
      return /Geometry: (\S+)/.exec(await session.run("xdotool", "getwindowgeometry", id))[1];
    };
    await session.run("xdotool", "windowsize", "--sync", await session.window(MAIN), "700", "520");
    await until("the new size", () => app.evaluate(() => innerWidth === 700));
    await session.press(MAIN, "alt+F4");
    await session.windowGoes(MAIN, { visible: false });
    await tray.click(/^Open/);
    await until("the old size", async () => (await size()) === "700x520");
  });
});

test("starting at login, and the log", async (t) => {
  const { session, tray, app } = await startDesktop(t);
  const entry = join(session.home, ".config/autostart/purser-desktop.desktop");
  const log = join(session.env.PURSER_HOME, "purser.log");

  await t.test("the login entry starts it in the tray, with no window", async () => {
    await app.click("Settings");
    await app.click("Start at login");
    await until("the entry", () => existsSync(entry));
    await app.kill();

    const command = /^Exec=(.*)$/m.exec(readFileSync(entry, "utf8"))[1];
    const { child } = session.launch("sh", ["-c", `exec ${command}`], { PURSER_HOME: undefined });
    await until("the same wallet", async () => {
      return (await app.cli.status()).account === app.status.account;
    });
    await tray.offers(/^Quit/);
    assert.equal(await session.window(MAIN), "");
    await stop(child);
  });

  await t.test("a full log is set aside, and problems go to a new one", async () => {
    writeFileSync(log, "x".repeat(2 ** 20));
    const { port, release } = await occupyPort();
    const again = await App.launch(session, port);
    await until("a line", () => /did not start.*is taken/.test(readFileSync(log, "utf8")));
    assert.equal(statSync(log.replace(/log$/, "old.log")).size, 2 ** 20);

    release();
    await again.click("Try again");
    await again.click("Settings");
    await again.click("Start at login");
    await until("the entry to go", () => !existsSync(entry));
  });
});
