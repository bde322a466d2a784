// Stripe's own client, pointed at the sandbox's issuer, and a stand-in for `stripe listen`.
import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import Stripe from "stripe";
import { assertHas } from "./agent.mjs";
import { listen } from "./http.mjs";
import { until } from "./wait.mjs";
import { PASSPHRASE } from "./wallet.mjs";

export const REQUEST = "issuing_authorization.request";

export function stripeAt(url, key) {
  const { hostname: host, port } = new URL(url);
  return new Stripe(key, { host, port, protocol: "http", telemetry: false, maxNetworkRetries: 0 });
}

/** The account that a play-money wallet has at its sandbox. */
export const ownStripe = ({ sandboxUrl, wallet }) =>
  stripeAt(sandboxUrl, `sk_test_${wallet.account}`);

/** Standard input for a command that takes the passphrase and then a secret. */
export const withSecret = (secret) => `${PASSPHRASE}\n${secret}`;

export async function visaOf(stripe, cardId) {
  const visas = await stripe.issuing.cards.list({ limit: 100 }).autoPagingToArray({ limit: 1000 });
  const linked = visas.filter(({ metadata }) => metadata.purser_card === cardId);
  assert.equal(linked.length, 1);
  return linked[0];
}

/** Issues a card and opens its Visa to shops. */
export async function openVisa(world, stripe, terms) {
  const card = await world.issue(terms);
  const credentials = await card.agent.call("card_credentials");
  assertHas(credentials, { simulated: true, number: /^4\d{15}$/, cvc: /^\d{3}$/ });
  const { id: visa } = await visaOf(stripe, card.id);
  const shop = stripe.testHelpers.issuing;
  return {
    ...card,
    credentials,
    visa,
    authorize: (amount) =>
      shop.authorizations.create({ card: visa, amount, merchant_data: { name: "Books" } }),
    purchases: async () =>
      (await world.wallet.ledger(card.id)).filter((row) => row.kind === "visa"),
    /** Waits until the card shows these fields. */
    shows: (expected) =>
      until(JSON.stringify(expected), async () => {
        assertHas(await world.wallet.show(card.id), expected);
        return true;
      }),
    becomes: (status) =>
      until(`the Visa to be ${status}`, async () => {
        return (await stripe.issuing.cards.retrieve(visa)).status === status;
      }),
  };
}

/**
 * Gives the wallet a Stripe key. Stripe's library checks the signature of each event from the
 * issuer, and signs it afresh for the wallet. While `holding`, only requests are passed on.
 */
export async function startListener(scope, world, apiUrl = world.sandboxUrl) {
  const [key, secret] = ["sk_test_owner", "whsec_listener"];
  const stripe = stripeAt(world.sandboxUrl, key);
  await world.wallet.run(["visa", "key", "--api-url", apiUrl], withSecret(key));
  const { webhook_url: url } = await world.wallet.run(
    ["visa", "webhook-secret"],
    withSecret(secret),
  );
  const listener = {
    stripe,
    key,
    url,
    holding: false,
    events: [],
    sign: (payload, more) => stripe.webhooks.generateTestHeaderString({ payload, secret, ...more }),
    post: (body, signature) =>
      fetch(url, { method: "POST", body, headers: { "stripe-signature": signature } }),
    deliver: (event) => listener.post(JSON.stringify(event), listener.sign(JSON.stringify(event))),
  };
  const server = await listen(scope, async (request, response) => {
    const signature = request.headers["stripe-signature"];
    const event = stripe.webhooks.constructEvent(await text(request), signature, endpoint.secret);
    listener.events.push(event);
    if (listener.holding && event.type !== REQUEST) return response.end();
    try {
      const answer = await listener.deliver(event);
      response.writeHead(answer.status, Object.fromEntries(answer.headers));
      response.end(await answer.text());
    } catch {
      response.destroy();
    }
  });
  const endpoint = await stripe.webhookEndpoints.create({ url: server.url, enabled_events: ["*"] });
  return listener;
}

/** Passes calls on to the issuer and records them. `loses` picks answers to drop. */
export async function startRecorder(scope, upstream) {
  const recorder = { calls: [], loses: (_call) => false };
  const server = await listen(scope, async (request, response) => {
    const { method, headers } = request;
    const [body, url] = [await text(request), new URL(request.url, upstream)];
    const call = {
      method,
      path: url.pathname,
      params: Object.fromEntries(new URLSearchParams(body || url.search)),
      authorization: headers.authorization,
      version: headers["stripe-version"],
    };
    recorder.calls.push(call);
    const passed = ["authorization", "idempotency-key"].filter((name) => headers[name]);
    try {
      const answer = await fetch(url, {
        method,
        body: body || undefined,
        headers: passed.map((name) => [name, headers[name]]),
      });
      if (recorder.loses(call)) return response.destroy();
      response.writeHead(answer.status, { "content-type": "application/json" });
      response.end(await answer.text());
    } catch {
      response.destroy();
    }
  });
  return Object.assign(recorder, { url: server.url });
}
