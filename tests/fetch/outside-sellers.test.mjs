// Sellers, facilitators and an EVM that we did not write.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { x402Facilitator } from "@x402/core/facilitator";
import { toFacilitatorEvmSigner } from "@x402/evm";
import { registerExactEvmScheme } from "@x402/evm/exact/facilitator";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { ExactEvmSchemeV1 } from "@x402/evm/exact/v1/facilitator";
import { EVM_NETWORK_CHAIN_ID_MAP } from "@x402/evm/v1";
import { x402ResourceServer } from "@x402/express";
import * as identifier from "@x402/extensions/payment-identifier";
import * as signIn from "@x402/extensions/sign-in-with-x";
import { evm, Mppx } from "mppx/server";
import { assertHas } from "../support/agent.mjs";
import { gasPayer, startAnvil } from "../support/anvil.mjs";
import { atoms, CHAIN_ID, NETWORK, newAddress, USDC, USDC_DOMAIN } from "../support/chain.mjs";
import { startExpressSeller } from "../support/express-seller.mjs";
import { listen, sendJson } from "../support/http.mjs";
import { asVersion1, offer } from "../support/offer.mjs";
import { GOODS, startShopping } from "../support/seller.mjs";
import { until } from "../support/wait.mjs";
import { weekly } from "../support/wallet.mjs";
import { startWorld } from "../support/world.mjs";

const world = await startWorld({ after }, { sandbox: await startAnvil({ after }) });
const { chain, issue, assertBooks } = world;

const sender = await gasPayer(chain);
const signer = toFacilitatorEvmSigner({ ...sender, address: sender.account.address });
const facilitator = registerExactEvmScheme(new x402Facilitator(), { signer, networks: NETWORK });

const resourceServer = () =>
  new x402ResourceServer({
    verify: (...args) => facilitator.verify(...args),
    settle: (...args) => facilitator.settle(...args),
    getSupported: async () => facilitator.getSupported(),
  }).register(NETWORK, new ExactEvmScheme());

async function assertPaidOnce(agent, answer, payTo) {
  assertHas(answer, { delivered: true, http_status: 200, amount: "0.01", to: payTo });
  assertHas(await agent.outcome(answer.payment_id), { status: "confirmed" });
  await assertBooks();
  assert.equal(await chain.balance(payTo), atoms("0.01"));
}

test("@x402/express is paid through @x402/evm's facilitator, for a POST", async (t) => {
  const seller = await startExpressSeller(t, { server: resourceServer });
  const { agent } = await issue(weekly("25", { hosts: [seller.host] }));
  const request = { method: "POST", headers: { "x-note": "from the agent" }, body: "a café" };
  const answer = await agent.fetch(seller.url, request);

  await assertPaidOnce(agent, answer, seller.payTo);
  assert.deepEqual(JSON.parse(answer.content), { note: "from the agent", body: "a café" });
});

test("a seller that requires payment-identifier gets a new, valid id for each purchase", async (t) => {
  const ids = [];
  const seller = await startExpressSeller(t, {
    extensions: {
      [identifier.PAYMENT_IDENTIFIER]: identifier.declarePaymentIdentifierExtension(true),
    },
    server: () =>
      resourceServer().onBeforeSettle(async ({ paymentPayload }) => {
        ids.push(identifier.extractPaymentIdentifier(paymentPayload));
      }),
  });
  const { agent } = await issue(weekly("25", { hosts: [seller.host] }));
  assertHas(await agent.fetch(seller.url), { delivered: true });
  assertHas(await agent.fetch(seller.url), { delivered: true });

  assert.deepEqual(ids.map(identifier.isValidPaymentId), [true, true]);
  assert.notEqual(ids[0], ids[1]);
});

test("with sign-in-with-x, a card comes back to what it bought without paying", async (t) => {
  const storage = new signIn.InMemorySIWxStorage();
  const seller = await startExpressSeller(t, {
    extensions: signIn.declareSIWxExtension({ statement: "Welcome back" }),
    server: (origin) =>
      resourceServer().registerExtension(
        signIn.createSIWxResourceServerExtension({ storage, origin }),
      ),
  });
  const { agent } = await issue(weekly("25", { hosts: [seller.host] }));
  const bought = await agent.fetch(seller.url);
  assertHas(await agent.fetch(seller.url), { status: "free", content: bought.content });
  await assertPaidOnce(agent, bought, seller.payTo);
});

test("an x402 v1 seller is paid through @x402/evm's v1 facilitator", async (t) => {
  // Version 1 knows networks only by name.
  EVM_NETWORK_CHAIN_ID_MAP.sandbox = CHAIN_ID;
  const version1 = new ExactEvmSchemeV1(signer);
  const { agent, seller, buy } = await startShopping(t, world, {
    offers() {
      return [asVersion1(this.offer(), this.url)];
    },
    challenge({ response }, more) {
      sendJson(response, { x402Version: 1, error: "", accepts: this.offers(), ...more }, 402);
    },
    settle(payment) {
      return version1.settle(payment, this.offers()[0]);
    },
  });
  await assertPaidOnce(agent, await buy(), seller.payTo);
  assert.ok(seller.visits.at(-1).headers["x-payment"]);
});

test("an mppx seller's evm charge is paid", async (t) => {
  const payTo = newAddress();
  const method = evm.charge({
    currency: USDC,
    chainId: CHAIN_ID,
    decimals: 6,
    authorization: USDC_DOMAIN,
    recipient: payTo,
    async settle({ payload: { signature, type: _, ...authorization } }) {
      const accepted = offer("0.01", payTo);
      const payment = { x402Version: 2, accepted, payload: { signature, authorization } };
      return { reference: (await facilitator.settle(payment, accepted)).transaction };
    },
  });
  const mppx = Mppx.create({ secretKey: "s".repeat(40), realm: "shop", methods: [method] });
  const charge = mppx.charge({ amount: "0.01", description: "The goods" });
  const seller = await listen(t, async ({ headers }, response) => {
    const { status, challenge } = await charge(new Request(seller.url, { headers }));
    if (status !== 402) return response.end(GOODS);
    // mppx offers x402 beside it, which would leave MPP untested.
    const mppOffer = challenge.headers.get("www-authenticate");
    response.writeHead(402, { "www-authenticate": mppOffer }).end();
  });
  const { agent } = await issue(weekly("25", { hosts: [seller.host] }));
  const answer = await agent.fetch(seller.url);

  await assertPaidOnce(agent, answer, payTo);
  assertHas(answer, { content: GOODS });
});

test("pay and revoke work on a second EVM too", async () => {
  const { id, agent } = await issue(weekly("25"));
  assertHas(await agent.pay(newAddress(), "1"), { status: "confirmed" });
  await world.wallet.run(["card", "revoke", id]);
  const { delegation_hash } = await world.wallet.show(id);
  await until("the revocation", () => chain.isDisabled(delegation_hash));
  await assertBooks();
});
