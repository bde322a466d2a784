// Desktops that lack something, and launches that meet another.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertHas } from "../support/agent.mjs";
import { newAddress } from "../support/chain.mjs";
import { binary, run } from "../support/process.mjs";
import { until } from "../support/wait.mjs";
import { Wallet, weekly } from "../support/wallet.mjs";
import { APPROVAL, App, MAIN, occupyPort, startDesktop } from "./harness/app.mjs";
import { Keychain } from "./harness/services.mjs";
import { Session } from "./harness/session.mjs";

const launchAgain = ({ env }) => run(binary("purser-desktop"), ["--port", "0"], { env });

test("a locked or vanished keychain stops the wallet, and never makes a new key", async (t) => {
  const { session, keychain, app: first } = await startDesktop(t);
  const secrets = await keychain.secrets();
  await first.kill();

  await keychain.stop();
  const withoutKeychain = await App.launch(session);
  assert.doesNotMatch(await withoutKeychain.shows(/No keychain was found/), /Use a key file/);
  await withoutKeychain.kill();

  await keychain.logIn();
  await keychain.lock();
  const app = await App.launch(session);
  await app.shows(/Your keychain is locked/);
  await app.screenshot("keychain-locked");
  await keychain.unlock();
  await app.click("Try again");
  await app.opens();
  assertHas(app.status, { account: first.status.account });
  assert.deepEqual(await keychain.secrets(), secrets);
});

test("a bare desktop: no keychain, tray or notification service", async (t) => {
  const session = await Session.start(t);
  const app = await App.launch(session);

  await t.test("a new wallet can use a key file", async () => {
    await app.shows(/No keychain was found/);
    await app.screenshot("keychain-missing");
    await app.click("Use a key file");
    await app.opens();
    assertHas(app.status, { key_store: "file" });
  });

  await t.test(
    "a request opens the approval window, where stray keys approve nothing",
    async () => {
      const { agent } = await app.issue(t, "Agent", weekly("1"));
      const request = await agent.pay(newAddress(), "2", { wait_seconds: 0 });
      await app.switchTo(".approval-window .verdict .primary:enabled");
      for (const key of ["Return", "space", "Escape"]) await session.press(APPROVAL, key);
      await session.windowGoes(APPROVAL, { visible: false });
      const payment = await agent.check(request.payment_id, { wait_seconds: 0 });
      assertHas(payment, { status: "approval_required" });
    },
  );

  await t.test("closing only minimises, and a second launch raises the first", async () => {
    await session.press(MAIN, "alt+F4");
    await session.windowGoes(MAIN);
    assert.ok(await session.window(MAIN, { visible: false }));
    assertHas(await launchAgain(session), { exitCode: 0 });
    await session.windowOpens(MAIN);
  });
});

test("a keychain that starts late is found by a restart", async (t) => {
  const session = await Session.start(t);
  const app = await App.launch(session);
  await app.shows(/No keychain was found/);
  await Keychain.start(session);
  // The page goes with the process, so the click may get no answer.
  await app.evaluate(() => void setTimeout(() => document.querySelector(".primary").click(), 200));
  assertHas(await until("the wallet", () => app.cli.status()), { key_store: "keychain" });
});

test("a taken port is named, and can be tried again", async (t) => {
  const session = await Session.start(t);
  await Keychain.start(session);
  const { port, release } = await occupyPort();
  t.after(release);
  const app = await App.launch(session, port);
  await app.shows(new RegExp(`Port ${port} is taken`));
  await app.screenshot("port-taken");
  release();
  await app.click("Try again");
  await app.opens();
  assertHas(app.status, { mcp_url: `http://127.0.0.1:${port}/mcp` });
});

test("a launch beside `purser serve` says why it has no window", async (t) => {
  const session = await Session.start(t);
  await new Wallet(t, ["--sandbox"], session.env.PURSER_HOME).start();
  assertHas(await launchAgain(session), { exitCode: 1, stderr: /purser serve/ });
});
