// The Connect panel, the consent window and the list of grants.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { auth } from "@modelcontextprotocol/sdk/client/auth.js";
import { assertHas } from "../support/agent.mjs";
import { newProvider, openInBrowser } from "../support/oauth.mjs";
import { until } from "../support/wait.mjs";
import { weekly } from "../support/wallet.mjs";
import { startDesktop } from "./harness/app.mjs";

const SIGN_IN = "Purser sign-in";
const SETTINGS = '{\n  // Mine\n  "mcpServers": {},\n}\n';

const { session, app } = await startDesktop({ after });
const serverUrl = app.status.mcp_url;

async function openCard(id) {
  await app.switchTo("nav");
  await app.evaluate((hash) => {
    location.hash = hash;
  }, `#card/${id}`);
}

async function beginSignIn() {
  const provider = newProvider();
  await auth(provider, { serverUrl });
  const browser = await openInBrowser(provider.kept.authorizationUrl);
  await app.switchTo(".consent-window");
  await app.shows(new RegExp(`Test host[\\s\\S]*${browser.requestId}`), ".request");
  return { provider, browser };
}

async function finishSignIn(t, { provider, browser }) {
  const shownCode = await app.shows(/\w+/, ".copy-line code");
  const authorizationCode = (await browser.answer()).get("code");
  assert.equal(shownCode, authorizationCode);
  await auth(provider, { serverUrl, authorizationCode });
  await session.screenshot("consent-given", SIGN_IN);
  await closeSignIn();
  return app.connect(t, provider.kept.tokens.access_token);
}

async function closeSignIn() {
  await session.press(SIGN_IN, "alt+F4");
  await session.windowGoes(SIGN_IN);
}

test("the panel previews, writes, rotates and undoes an entry", async (t) => {
  const file = join(session.home, ".cursor", "mcp.json");
  for (const folder of [".cursor", ".codex"]) mkdirSync(join(session.home, folder));
  writeFileSync(file, SETTINGS);
  const writtenToken = () => /Bearer (\w+)/.exec(readFileSync(file, "utf8"))?.[1];
  const { card_id, token } = await app.cli.issue(weekly("10"), "Research");
  await openCard(card_id);
  await app.shows(/Last used\s+Never/);
  await app.click("Connect an agent");
  assert.doesNotMatch(await app.shows(/Cursor[\s\S]*Codex/, ".hosts"), /Zed/);

  await app.click("Connect Cursor");
  assert.ok(!(await app.shows(/purser-research/, "dialog")).includes(token));
  await app.screenshot("connect-preview");
  assert.equal(readFileSync(file, "utf8"), SETTINGS);
  await app.click("Add entry");
  await app.shows(/Connected/, ".hosts");
  await app.screenshot("connect-hosts");
  assert.equal(writtenToken(), token);
  assert.ok(existsSync(join(session.home, ".cursor", "skills", "purser", "SKILL.md")));

  await openCard(card_id);
  await app.click("Rotate token");
  await app.click("Rotate");
  await until("the new token", () => writtenToken() !== token);
  assertHas(await (await app.connect(t, writtenToken())).card(), { card_id });
  await app.click("Undo Cursor");
  await until("the file as it was", () => readFileSync(file, "utf8") === SETTINGS);
  await openCard(card_id);
  await app.shows(/Last used\s.* by “test-agent”/);
});

test("the owner picks a card in the consent window, and later signs the agent out", async (t) => {
  const { card_id } = await app.cli.issue(weekly("5"), "Errands");
  const signIn = await beginSignIn();
  const isDisabled = () => document.querySelector(".verdict .primary").disabled;
  assert.ok(await app.evaluate(isDisabled), "no card is chosen for the owner");
  await app.click("Errands");
  await session.screenshot("consent", SIGN_IN);
  await app.click("Allow");
  const agent = await finishSignIn(t, signIn);
  assertHas(await agent.card(), { card_id });

  await openCard(card_id);
  await app.shows(/Test host/, ".grants");
  await app.screenshot("grants");
  await app.click("Sign out Test host");
  await app.loses(".grants");
  await assert.rejects(agent.card(), { code: 401 });
});

test("the owner issues a card in the consent window", async (t) => {
  const signIn = await beginSignIn();
  await app.click("Issue a new card");
  await app.fill("Name", "Made to order");
  await session.screenshot("consent-new-card", SIGN_IN);
  await app.click("Review terms");
  await app.sign("Sign and issue");
  await app.click("Allow");
  assertHas(await (await finishSignIn(t, signIn)).card(), { name: "Made to order" });
});

test("the owner denies in the consent window, which can reveal no token", async () => {
  const { browser } = await beginSignIn();
  const reveal = () =>
    window.__TAURI__.core
      .invoke("call", { request: { wallet: { reveal: { card: "Errands" } } } })
      .catch((refusal) => refusal);
  assertHas(await app.evaluate(reveal), { message: /only answers requests/ });
  await app.click("Deny");
  await app.shows(/Nothing waits/);
  assert.equal((await browser.answer()).get("error"), "access_denied");
});
