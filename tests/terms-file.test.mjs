// Terms files as people save them.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { assertHas } from "./support/agent.mjs";
import { PASSPHRASE } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const { wallet } = await startWorld({ after });

function issuing(content) {
  const file = join(wallet.home, "terms.json");
  writeFileSync(file, content);
  return ["card", "issue", "--name", "Typed", "--terms", `@${file}`];
}

test("a fence, comments, trailing commas and loose numbers are read", async () => {
  const pasted = `\ufeff\`\`\`json\r\n{ // A week
    "pay": { "period": { "amount": " $1,000.50", "seconds": "604800" }, },
    "perTxMax": "1,50", "maxUses": 20.0, "hosts": ["https://api.example.com/v1",],
  }\r\n\`\`\`\r\n`;
  const { card_id } = await wallet.run(issuing(Buffer.from(pasted, "utf16le")), PASSPHRASE);
  const { terms } = await wallet.show(card_id);
  assert.deepEqual(terms.pay, { period: { amount: "1000.50", seconds: 604_800 } });
  assert.deepEqual([terms.perTxMax, terms.maxUses, terms.hosts], ["1.50", 20, ["api.example.com"]]);
});

test("what could mean two things is refused by name", async () => {
  const budget = '"pay": {"lifetime": {"amount": "5"}}';
  for (const [more, named] of [
    ['"maxUses": 1.000', /maxUses.*whole number/],
    ['"maxUses": "n/a"', /maxUses.*whole number/],
    ['"perTxMax": "1,500"', /perTxMax.*ambiguous/],
    ['"perTxMax": "1", "perTxMax": "2"', /duplicate.*perTxMax/],
  ]) {
    const refusal = await wallet.refusal(issuing(`{${budget}, ${more}}`), PASSPHRASE);
    assertHas(refusal, { code: "invalid_terms" });
    assert.match(refusal.message, named);
  }
});

test("a file needs no @", async () => {
  const args = issuing('{"pay": {"lifetime": {"amount": "5 USD"}}}');
  const { card_id } = await wallet.run(args.with(-1, args.at(-1).slice(1)), PASSPHRASE);
  assert.equal((await wallet.show(card_id)).terms.pay.lifetime.amount, "5.00");
});
