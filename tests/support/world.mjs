// A sandbox and a wallet of the test's own, each on a free port and in a new folder.
import { Agent } from "./agent.mjs";
import { assertLedgerEqualsChain } from "./books.mjs";
import { atoms, Chain } from "./chain.mjs";
import { binary, startServer, temporaryFolder } from "./process.mjs";
import { startProxy } from "./proxy.mjs";
import { until } from "./wait.mjs";
import { Wallet } from "./wallet.mjs";

/** @typedef {import("./process.mjs").Scope} Scope */

/** @param {Scope} scope */
export async function startSandbox(scope) {
  const args = ["sandbox", "--port", "0", "--json"];
  const env = { PURSER_HOME: temporaryFolder() };
  const { ready } = await startServer(scope, binary("purser"), args, env);
  /** @type {string} */
  const url = ready.sandbox_url.replace(/\/$/, "");
  return { url, chain: new Chain(`${url}/rpc`) };
}

/**
 * @param {Scope} scope
 * @param {object} options
 * @param {{ url: string, chain: Chain }} [options.sandbox] A new one unless given.
 * @param {boolean} [options.proxied] Puts `proxy` between the wallet and the sandbox.
 * @param {number} [options.rateLimit] Calls per card per minute; none unless given.
 * @param {string} [options.home]
 */
export async function startWorld(scope, { sandbox, proxied, rateLimit = 0, home } = {}) {
  const { url, chain } = sandbox ?? (await startSandbox(scope));
  const proxy = proxied ? await startProxy(scope, url) : undefined;
  const serveArgs = ["--sandbox-url", proxy?.url ?? url, "--rate-limit", String(rateLimit)];
  const wallet = await new Wallet(scope, serveArgs, home).start();
  /** @param {string} token */
  const connect = (token) => Agent.connect(scope, wallet.mcpUrl, token);
  return {
    sandboxUrl: url,
    chain,
    proxy,
    wallet,
    connect,
    /**
     * Issues a card and plugs it in.
     * @param {object} terms
     */
    async issue(terms) {
      const { card_id: id, token, card_url: url } = await wallet.issue(terms);
      return { id, token, url, agent: await connect(token) };
    },
    /**
     * Moves the chain's clock on, and waits until the wallet has seen that.
     * @param {number} seconds
     */
    async skip(seconds) {
      await chain.skip(seconds);
      // A deposit is the one sign of a later block that an idle wallet shows.
      await chain.fund(wallet.account, 1n);
      const seen = async () => atoms((await wallet.status()).balance);
      await until("the wallet to see the new time", async () => {
        return (await seen()) === (await chain.balance(wallet.account));
      });
    },
    assertBooks: () => assertLedgerEqualsChain(wallet, chain),
  };
}
