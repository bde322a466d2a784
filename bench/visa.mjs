// How long the Visa webhook takes to decide, while other payments run.
import assert from "node:assert/strict";
import Stripe from "stripe";
import { newAddress } from "../tests/support/chain.mjs";
import { atOnce } from "../tests/support/wait.mjs";
import { PASSPHRASE, weekly } from "../tests/support/wallet.mjs";
import { median } from "./measure.mjs";
import { printTime, startTable } from "./table.mjs";

const [KEY, SECRET] = ["sk_test_bench", "whsec_bench"];
const REQUESTS = 500;
const PAYERS = 4;

/** @param {Awaited<ReturnType<typeof import("../tests/support/world.mjs").startWorld>>} world */
export async function benchVisa({ wallet, sandboxUrl, issue }) {
  await wallet.run(["visa", "key", "--api-url", sandboxUrl], `${PASSPHRASE}\n${KEY}`);
  const { webhook_url } = await wallet.run(["visa", "webhook-secret"], `${PASSPHRASE}\n${SECRET}`);
  const { agent } = await issue(weekly("900"));
  await agent.call("card_credentials");
  await agent.pay(newAddress(), "0.01");
  const { hostname: host, port } = new URL(sandboxUrl);
  const stripe = new Stripe(KEY, { host, port, protocol: "http", telemetry: false });
  const [card] = (await stripe.issuing.cards.list()).data;

  /**
   * @param {string} type
   * @param {Record<string, unknown>} fields
   */
  async function send(type, fields) {
    const object = { card, created: card.created, amount: 0, merchant_data: {}, ...fields };
    const payload = JSON.stringify({ id: `evt_${fields.id}`, type, data: { object } });
    const signature = stripe.webhooks.generateTestHeaderString({ payload, secret: SECRET });
    const request = { method: "POST", body: payload, headers: { "stripe-signature": signature } };
    const start = performance.now();
    const answer = await (await fetch(webhook_url, request)).json();
    return { answer, ms: performance.now() - start };
  }

  /** @type {number[]} */
  const times = [];
  const paying = atOnce(PAYERS, async () => {
    while (times.length < REQUESTS) {
      assert.equal((await agent.pay(newAddress(), "0.01")).status, "confirmed");
    }
  });
  while (times.length < REQUESTS) {
    const id = `iauth_${times.length}`;
    const pending_request = { amount: 100, currency: "usd" };
    const asking = { id, approved: false, status: "pending", pending_request };
    const { answer, ms } = await send("issuing_authorization.request", asking);
    assert.deepEqual(answer, { approved: true });
    times.push(ms);
    const request_history = [{ amount: 100, reason: "webhook_approved" }];
    const reversed = { id, approved: true, status: "reversed", request_history };
    await send("issuing_authorization.updated", reversed);
  }
  await paying;

  startTable(`The Visa webhook, while ${PAYERS} agents pay on the same card`, ["ms"]);
  printTime("Median", median(times));
  printTime("99th percentile", times.toSorted((a, b) => a - b)[REQUESTS * 0.99], { atMost: 50 });
}
