// Pairing with Reown's WalletKit, and the life of the session.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { scanTerminal } from "./phone/camera.mjs";
import { DECLINED, pair, startPhoneWorld } from "./phone/phone.mjs";
import { PROJECT_ID, TAG } from "./phone/relay.mjs";
import { assertHas } from "./support/agent.mjs";
import { atoms, NETWORK, newAddress } from "./support/chain.mjs";
import { binary, launch } from "./support/process.mjs";
import { until } from "./support/wait.mjs";
import { PASSPHRASE, weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const DAY_SECS = 86_400;
const scope = { after };
const world = await startPhoneWorld(scope, { paired: false });
const { wallet, chain, relay, phone, status, health, ask, refusal } = world;
const connect = (grant) => pair(scope, wallet, (uri) => phone.connect(uri, grant));

function databaseFiles() {
  const names = readdirSync(wallet.home, { recursive: true, encoding: "utf8" });
  const isDatabase = (name) => /wallet\.sqlite(-wal)?$/.test(name);
  return names.filter(isDatabase).map((name) => join(wallet.home, name));
}

// Noticing a silent socket takes half a minute, so that runs beside the other tests.
const silenced = await startPhoneWorld(scope);
silenced.relay.silence();

/** Shows that requests and answers get through. */
async function fund(amount) {
  const { payment_id: id } = await ask("fund", amount, "--wait", "0");
  await (await phone.prompt()).confirm();
  return world.row(id, "confirmed");
}

test("with no project id it says how to get one, and bad settings are named", async (t) => {
  const fresh = (await startWorld(t, { sandbox: { url: world.sandboxUrl, chain } })).wallet;
  const help = /dashboard\.reown\.com/;
  assertHas(await fresh.run(["phone", "status"]), { health: "not_set_up", problem: help });
  assertHas(await fresh.refusal(["phone", "pair"]), { message: help });
  assertHas(await refusal("relay", "--url", "http://127.0.0.1"), { field: "relay_url" });
  assertHas(await refusal("relay", "--project-id", "a b"), { field: "project_id" });
  assertHas(await status(), { relay_url: relay.url, project_id: PROJECT_ID });
});

test("with no phone paired, the wallet opens no connection", async () => {
  await wallet.restart();
  assertHas(await refusal("fund", "1"), { message: /No phone is paired/ });
  assert.equal(relay.visits, 0);
});

test("a wrong project id, a dead relay, a rejection and a missing chain each say so", async () => {
  await ask("relay", "--project-id", "wrong");
  assertHas(await refusal("pair"), { message: /does not know the project id/ });
  await ask("relay", "--project-id", PROJECT_ID);
  relay.setDown(true);
  assertHas(await refusal("pair"), { message: /relay cannot be reached.*503/ });
  relay.setDown(false);

  const decline = async (uri) => {
    await phone.kit("rejectSession", { id: (await phone.scan(uri)).id, reason: DECLINED });
  };
  assertHas(await pair(scope, wallet, decline), { message: /declined on the phone/ });
  assertHas(await connect({ chains: ["eip155:1"] }), { message: /no account on sandbox/ });
  await phone.next("session_delete");
  assertHas(await status(), { health: "unpaired", pinned: null });
  await until("the connection to close", () => relay.desktops.length === 0);
});

test("nothing is pinned or asked without the passphrase", async () => {
  const wrong = await pair(scope, wallet, (uri) => phone.connect(uri), "not it");
  assertHas(wrong, { code: "wrong_passphrase" });
  assertHas(await status(), { health: "unconfirmed", pinned: null });
  assertHas(await refusal("fund", "1"), { message: /No phone is paired/ });
  await ask("unpair");
  await phone.next("session_delete");
});

test("the code in the terminal pairs, and the address is read back", async () => {
  const args = ["phone", "pair", "--passphrase-stdin"];
  const { child, printed } = launch(binary("purser"), args, wallet.env);
  await phone.connect(await until("a code", () => scanTerminal(printed.stdout)));
  await until("the address", () => printed.stderr.includes(`Pins ${phone.address}`));
  child.stdin.end(`${PASSPHRASE}\n`);
  await health("ready");
  await ask("unpair");
  await phone.next("session_delete");
});

test("pairing pins the address, and an ageing session extends itself", async () => {
  const paired = await connect({ ageMs: 2 * DAY_SECS * 1000 });
  assertHas(paired, { pinned: phone.address, wallet_name: "WalletKit" });
  const nearlyAWeek = Date.now() / 1000 + 6.9 * DAY_SECS;
  await until("the extension", async () => (await status()).expires_at > nearlyAWeek);
  assert.ok((await phone.kit("getActiveSessions"))[phone.topic].expiry > nearlyAWeek);
  assert.equal(relay.mail.filter(({ tag }) => tag === TAG.extend).length, 1);
  await phone.kit("ping", { topic: phone.topic });
  assertHas(await refusal("pair"), { message: /Unpair it first/ });
});

test("funding arrives on-chain, and the ledger marks it", async () => {
  const before = await chain.balance(wallet.account);
  assertHas(await wallet.refusal(["phone", "fund", "1"]), { code: "passphrase_required" });
  assertHas(await refusal("fund", "0"), { field: "amount" });
  assertHas(await refusal("fund", "500.01"), { code: "insufficient_funds" });

  const waiting = ask("fund", "40");
  const tx = await (await phone.prompt()).confirm();
  const marks = { kind: "fund", rail: "phone", paid_from: phone.address, moved: "40.00", tx };
  assertHas(await waiting, { status: "confirmed", to: wallet.account, ...marks });
  assert.equal(atoms((await wallet.status()).balance), before + atoms("40"));
  await world.assertAllBooks();
});

test("the session survives a crash, and its secrets are on disk only sealed", async () => {
  await wallet.restart();
  await health("ready");
  await fund("1");
  const bytes = Buffer.concat(databaseFiles().map((path) => readFileSync(path)));
  assert.ok(bytes.includes("phone_session"));
  for (const encoding of ["utf8", "hex"]) {
    assert.ok(!bytes.includes(Buffer.from("client_key").toString(encoding)));
  }
});

test("it reconnects after a sleep and after a dead relay", async () => {
  wallet.child.kill("SIGSTOP");
  relay.setDown(true);
  wallet.child.kill("SIGCONT");
  assertHas(await health("relay_down"), { problem: /keeps trying/ });
  assertHas(await refusal("fund", "2"), { message: /phone was not asked/ });
  assertHas(await status(), { open: [] });
  relay.setDown(false);
  await health("ready");
  await fund("2");
});

test("malformed, echoed and repeated relay traffic changes nothing", async () => {
  const [ledger, mail] = [(await wallet.ledger()).length, [...relay.mail]];
  await wallet.restart();
  await health("ready");
  const frames = ["", "null", "[]", '{"id":{}}', '{"id":1,"method":"irn_subscription"}', "\0"];
  for (const frame of [...frames, Buffer.from([0xff]), "[".repeat(100_000)]) {
    relay.desktops[0].socket.send(frame);
  }
  const noise = ["", "!", "AA==", "A".repeat(600_000)];
  relay.replay(noise.map((message) => ({ topic: phone.topic, message, acknowledged: new Set() })));
  relay.replay(mail);
  await phone.kit("ping", { topic: phone.topic });

  const visits = relay.visits;
  relay.desktops[0].socket.send("A".repeat(2_000_000));
  await until("an oversized frame to cost only the socket", () => relay.visits > visits);
  await health("ready");
  await fund("3");
  assert.equal((await wallet.ledger()).length, ledger + 1);
  await world.assertAllBooks();
});

test("a changed account or a lost chain stops requests, and never moves the pin", async () => {
  const { topic } = phone;
  const select = (address) => {
    const event = { name: "accountsChanged", data: [`${NETWORK}:${address}`] };
    return phone.kit("emitSessionEvent", { topic, event, chainId: NETWORK });
  };
  const grant = (it) => phone.kit("updateSession", { topic, namespaces: phone.namespaces(it) });
  const changes = /** @type {const} */ ([
    [() => select(newAddress()), () => select(phone.address), "account_changed", /Switch back/],
    [() => grant({ address: newAddress() }), grant, "account_changed", /Switch back/],
    [() => grant({ chains: ["eip155:1"] }), grant, "unsupported", /does not offer sandbox/],
  ]);
  for (const [change, undo, expected, problem] of changes) {
    await change();
    assertHas(await health(expected), { pinned: phone.address, problem });
    assertHas(await refusal("fund", "1"), { message: problem });
    await undo();
    await health("ready");
  }
});

test("either side unpairs, and the connection closes", async () => {
  assertHas(await wallet.run(["phone", "unpair"]), { health: "unpaired", pinned: phone.address });
  assertHas(await phone.next("session_delete"), { topic: phone.topic });

  await connect();
  await wallet.stop();
  const reason = { code: 6000, message: "User disconnected." };
  await phone.kit("disconnectSession", { topic: phone.topic, reason });
  await wallet.start();
  assertHas(await health("unpaired"), { problem: /phone disconnected/ });
  await until("the connection to close", () => relay.desktops.length === 0);

  await connect();
  relay.setDown(true);
  assertHas(await ask("unpair"), { health: "unpaired", problem: /could not be told/ });
  relay.setDown(false);
});

test("a pin that was rewritten on disk is noticed under the passphrase, until a reset", async () => {
  await connect();
  await wallet.stop("SIGTERM");
  // The pin is stored as JSON text, and another address is as long.
  const [pin, forged] = [phone.address, newAddress()].map((it) => `phone_pin"${it.toLowerCase()}`);
  for (const path of databaseFiles()) {
    writeFileSync(path, readFileSync(path, "latin1").replaceAll(pin, forged), "latin1");
  }
  await wallet.start();
  const issue = ["card", "issue", "--name", "Card", "--terms", JSON.stringify(weekly("1"))];
  assertHas(await wallet.refusal(issue, PASSPHRASE), { code: "tampered", message: /phone/ });
  await wallet.run(["reset"], PASSPHRASE);
  assertHas(await status(), { health: "unpaired", pinned: null });
  await wallet.run(issue, PASSPHRASE);
});

test("a socket that died without a word, as in a sleep, is replaced", async () => {
  await until("a new connection", () => silenced.relay.desktops.length > 0);
  await silenced.health("ready");
  await silenced.phone.kit("ping", { topic: silenced.phone.topic });
});
