// The sandbox's facilitator, catalogue and seller, with our wallet and with outside code.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { x402ExactEvmErc7710ServerScheme } from "@metamask/x402";
import { HTTPFacilitatorClient } from "@x402/core/server";
import { ExactEvmScheme } from "@x402/evm/exact/client";
import { x402ResourceServer } from "@x402/express";
import { decodePaymentResponseHeader, wrapFetchWithPaymentFromConfig } from "@x402/fetch";
import { assertHas } from "../support/agent.mjs";
import { atoms, NETWORK, newAccount } from "../support/chain.mjs";
import { startExpressSeller } from "../support/express-seller.mjs";
import { weekly } from "../support/wallet.mjs";
import { startWorld } from "../support/world.mjs";

const { wallet, chain, issue, sandboxUrl, assertBooks } = await startWorld({ after });
const product = (name) => `${sandboxUrl}/seller/${name}`;

test("@x402/fetch buys from the sandbox's seller", async () => {
  const buyer = newAccount();
  await chain.fund(buyer.address, atoms("1"));
  const paidFetch = wrapFetchWithPaymentFromConfig(fetch, {
    schemes: [{ network: NETWORK, client: new ExactEvmScheme(buyer) }],
    spendControls: false,
  });
  const response = await paidFetch(product("report"));

  assert.equal(response.status, 200);
  const receipt = decodePaymentResponseHeader(response.headers.get("payment-response"));
  assertHas(receipt, { success: true, network: NETWORK });
  assert.equal(await chain.balance(buyer.address), atoms("0.99"));
});

test("a seller on @metamask/x402 is paid by a leaf, with no float and no fee", async (t) => {
  const scheme = new x402ExactEvmErc7710ServerScheme();
  // The scheme predates payment flows, and @x402/core refuses a method that declares none.
  scheme.paymentFlows = { ...scheme.paymentFlows, erc7710: scheme.paymentFlows.eip3009 };
  const facilitator = new HTTPFacilitatorClient({ url: `${sandboxUrl}/facilitator` });
  const seller = await startExpressSeller(t, {
    extra: { assetTransferMethod: "erc7710" },
    server: () => new x402ResourceServer(facilitator).register(NETWORK, scheme),
  });
  const { agent } = await issue(weekly("25", { hosts: [seller.host], chainOnly: true }));
  const answer = await agent.fetch(seller.url);

  assertHas(answer, { delivered: true, rail: "delegated", fee: "0.00" });
  await assertBooks();
  const [{ from, value }] = await chain.transfers({ to: seller.payTo });
  assert.deepEqual([from, value], [wallet.account, atoms("0.01")]);
  assertHas(await agent.card(), { float: "0.00", remaining_this_period: "24.99" });
});

test("any card can buy from the sandbox's seller, on either rail", async () => {
  const { agent } = await issue(weekly("25"));
  assertHas(await agent.fetch(product("report")), { delivered: true, rail: "float" });
  assertHas(await agent.fetch(product("delegated")), { delivered: true, rail: "delegated" });
  await assertBooks();
});

test("a chainOnly card has no float, and says so to an EIP-3009 seller's buyer", async () => {
  const { agent } = await issue(weekly("25", { chainOnly: true }));
  assertHas(await agent.fetch(product("report")), {
    code: "no_payable_offer",
    message: /chainOnly/,
  });
});

test("an image comes back as MCP image content", async () => {
  const { agent } = await issue(weekly("25"));
  const call = { name: "paid_fetch", arguments: { url: product("chart.png") } };
  const { content } = await agent.client.callTool(call);
  const image = content.find(({ type }) => type === "image");
  assertHas(image, { mimeType: "image/png" });
  assert.equal(Buffer.from(image.data, "base64").toString("latin1", 1, 4), "PNG");
});

test("discover finds the catalogue's products, and marks what this card can pay", async () => {
  const { agent } = await issue(weekly("25", { perTxMax: "1" }));
  const { results } = await agent.call("discover", { query: "report" });
  const listing = (name) => results.find(({ url }) => url === product(name));
  assertHas(listing("report"), { price: "0.01", payable: true });
  assertHas(listing("audit"), { price: "5.00", payable: false });
});
