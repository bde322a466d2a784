// What the sample data folders and their test share.
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { USDC } from "../support/chain.mjs";
import { listen, postJson, sendJson } from "../support/http.mjs";
import { RealWallet } from "./wallet.mjs";

export const SAMPLES = fileURLToPath(new URL("samples", import.meta.url));

/** It never resolves. A sample cannot know a later test's port, so the chain is reached by proxy. */
const CHAIN = "http://sandbox.invalid";
const NETWORK = {
  name: "sample",
  reach: [
    ...["--chain-id", "31337", "--usdc", USDC, "--testnet"],
    ...["--rpc", `${CHAIN}/rpc`, "--relayer", `${CHAIN}/relayer`],
  ],
};

/** A real wallet of play money: its one network is the sandbox, or offline with no `sandboxUrl`. */
export async function sampleWallet(scope, { sandboxUrl, home }) {
  const { url } = await listen(scope, async (request, response) => {
    if (!sandboxUrl) return sendJson(response, {}, 503);
    const { pathname } = new URL(request.url);
    const answer = json(request).then((body) => postJson(sandboxUrl + pathname, body));
    answer.then(
      (body) => sendJson(response, body),
      () => response.destroy(),
    );
  });
  const wallet = new RealWallet(scope, NETWORK, home);
  Object.assign(wallet.env, { HTTP_PROXY: url, http_proxy: url, NO_PROXY: "", no_proxy: "" });
  return wallet;
}

const pick = (fields) => (row) =>
  Object.fromEntries(fields.map((field) => [field, row[field] ?? null]));

/** What a later version must still find. */
export async function contents(wallet) {
  const payment = ["payment_id", "kind", "card_id", "amount", "fee", "to", "memo"];
  const cards = await wallet.run(["card", "list"]);
  return {
    account: wallet.account,
    cards: cards.map(pick(["card_id", "parent_id", "name", "status", "terms", "spent"])),
    ledger: (await wallet.ledger()).map(pick([...payment, "state", "tx"])),
    approvals: (await wallet.approvals()).map(pick(payment)),
  };
}
