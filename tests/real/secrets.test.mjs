// No key and no phrase leaves a real wallet, by any way out.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { assertHas } from "../support/agent.mjs";
import { newAddress } from "../support/chain.mjs";
import { weekly } from "../support/wallet.mjs";
import { addressOf, derive, giveGas, ownerKey } from "./keys.mjs";
import { startSeller } from "./network.mjs";
import { PASSPHRASE, startOnBase } from "./wallet.mjs";

const LABELS = ["card/0/0", "allowance/0", "guardian/0", "gas/0", "backup"];

const filesUnder = (folder) =>
  readdirSync(folder, { recursive: true })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile());

/** As text, and for a key also as hex in capitals, as raw bytes and as base64. */
function spellings(secret) {
  if (!/^0x[0-9a-f]{64}$/.test(secret)) return [secret];
  const [digits, bytes] = [secret.slice(2), Buffer.from(secret.slice(2), "hex")];
  return [digits, digits.toUpperCase(), bytes, bytes.toString("base64")];
}

test("the secrets of a real wallet", async (t) => {
  const { base, wallet } = await startOnBase(t);
  const { phrase } = wallet;
  const keys = [ownerKey(phrase), ...LABELS.map((label) => derive(phrase, label))];
  let log = "";
  for (const stream of [wallet.child.stdout, wallet.child.stderr]) {
    stream.on("data", (text) => {
      log += text;
    });
  }
  const commands = t.mock.method(wallet, "attempt");
  const leaky = await startSeller(t, [base], {
    deliver: ({ response }) =>
      response
        .writeHead(200, { "content-type": "text/plain" })
        .end(`Found: ${keys.join(", ")}; ${keys[0].toUpperCase()}; "${phrase}"; ${card.token}`),
  });
  const card = await wallet.card(weekly("5", { hosts: [leaky.host] }));
  const calls = t.mock.method(card.agent.client, "callTool");

  await t.test("are withheld when a seller echoes them", async () => {
    assertHas(await wallet.show(card.id), { payer: addressOf(keys[1]) });
    const { content } = await card.agent.fetch(leaky.url);
    assert.equal(content.match(/\[secret withheld\]/g).length, keys.length + 3, content);
  });

  await t.test("are in no output, log or request of a whole run", async () => {
    const asked = await card.agent.pay(newAddress(), "30");
    assertHas(await wallet.approve(asked.payment_id), { status: "confirmed" });
    await card.agent.card();
    await card.agent.call("history");
    await giveGas(base, addressOf(derive(phrase, "gas/0")));
    base.relayer.isDown = true;
    await wallet.owner("withdraw", "--to", newAddress(), "--amount", "1");
    await wallet.run(["check-phrase"], phrase);
    await wallet.refusal(["check-phrase"], `${phrase} zoo`);
    await wallet.run(["card", "revoke", card.id]);
    await wallet.untilRevoked(card.id);
    for (const command of ["status", "ledger", "receive", "backup", "doctor"]) {
      await wallet.attempt([command]);
    }

    const results = (mock) => Promise.all(mock.mock.calls.map(({ result }) => result));
    const requests = [...base.rpc.seen, ...base.relayer.front.seen].map(({ params }) => params);
    const outputs = {
      log,
      commands: await results(commands),
      tools: await results(calls),
      requests,
      seller: leaky.visits.map(({ headers, payment }) => [headers, payment]),
    };
    for (const [place, output] of Object.entries(outputs)) {
      const bytes = Buffer.from(JSON.stringify(output));
      for (const secret of [...keys, phrase, PASSPHRASE].flatMap(spellings)) {
        assert.equal(bytes.includes(secret), false, `a secret is in the ${place}`);
      }
    }
  });

  await t.test("stay out of core dumps", { skip: process.platform !== "linux" }, () => {
    const about = (file) => readFileSync(`/proc/${wallet.child.pid}/${file}`, "utf8");
    assert.match(about("limits"), /Max core file size +0 +0 /);
    assert.equal(Number.parseInt(about("coredump_filter"), 16), 0);
  });
});

test("the data folder holds no secret in the clear", async (t) => {
  const { wallet } = await startOnBase(t);
  const { agent, token } = await wallet.card();
  await agent.pay(newAddress(), "1");
  await wallet.run(["backup"]);
  await wallet.stop();
  const keys = [ownerKey(wallet.phrase), ...LABELS.map((label) => derive(wallet.phrase, label))];
  const files = filesUnder(wallet.home);
  assert.ok(files.some((file) => file.endsWith(".purser-backup")));
  for (const file of files) {
    const bytes = readFileSync(file);
    for (const secret of [...keys, wallet.phrase, PASSPHRASE, token].flatMap(spellings)) {
      assert.equal(bytes.includes(secret), false, `a secret is in ${file}`);
    }
  }
});
