// anvil under a real network's chain id, with its USDC, an RPC front, a relayer and sellers.
import { parseAbi, stringToHex, toHex } from "viem";
import { gasPayer, launchAnvil } from "../support/anvil.mjs";
import { atoms, Chain, USDC } from "../support/chain.mjs";
import { sendJson } from "../support/http.mjs";
import { offer } from "../support/offer.mjs";
import { startProxy } from "../support/proxy.mjs";
import { Seller } from "../support/seller.mjs";
import { until } from "../support/wait.mjs";
import { startSandbox } from "../support/world.mjs";
import { Relayer } from "./relayer.mjs";

const NETWORKS = {
  base: { id: 8453, usdc: USDC, usdcName: "USD Coin" },
  arbitrum: { id: 42161, usdc: "0xaf88d065e77c8cC2239327C5EDb3A432268e5831", usdcName: "USD Coin" },
  "base-sepolia": {
    id: 84532,
    usdc: "0x036CbD53842c5426634e7929541eC2318f3dCF7e",
    usdcName: "USDC",
  },
};
const SETTLE = parseAbi([
  "function transferWithAuthorization(address, address, uint256, uint256, uint256, bytes32, bytes)",
]);
const NAME_SLOT = toHex(4, { size: 32 });

let sandboxGenesis;

/** How Solidity stores a string of up to 31 bytes. */
const shortString = (text) =>
  stringToHex(text, { size: 31 }) + toHex(2 * text.length, { size: 1 }).slice(2);

export class Network {
  /** The contracts work out their domains from the chain id, so only USDC's place and name differ. */
  static async start(scope, name) {
    const { id, usdc, usdcName } = NETWORKS[name];
    sandboxGenesis ??= startSandbox(scope).then(({ chain }) => chain.rpc("sandbox_genesis"));
    const { [USDC.toLowerCase()]: token, ...others } = await sandboxGenesis;
    const alloc = { ...others, [usdc]: token };
    const chain = new Chain(await launchAnvil(scope, id, alloc), { id, usdc });
    const network = Object.assign(new Network(), { name, id, usdc, usdcName, chain });
    await network.renameUsdc(usdcName);
    network.rpc = await network.startRpc(scope);
    network.relayer = await Relayer.start(scope, chain);
    return network;
  }

  startRpc(scope) {
    // anvil answers only at its root, which a query keeps the path from changing.
    return startProxy(scope, `${this.chain.rpcUrl}/?path=`);
  }

  renameUsdc(name) {
    return this.chain.rpc("anvil_setStorageAt", this.usdc, NAME_SLOT, shortString(name));
  }

  /** The flags that keep a wallet away from the network's public services. */
  get reach() {
    return ["--rpc", this.rpc.url, "--relayer", this.relayer.url];
  }

  async setUsdc(holder, amount) {
    await this.chain.setBalance(holder, atoms(amount));
    await this.chain.rpc("evm_mine");
  }

  /** Keeps `safe` and `finalized` where the head is now, until the function that this gives is called. */
  async holdFinality() {
    const held = await this.chain.rpc("eth_getBlockByNumber", "latest", false);
    return this.rpc.intercept("eth_getBlockByNumber", async ({ id, params, forward, response }) => {
      const isHeld = ["safe", "finalized"].includes(params[0]);
      sendJson(response, isHeld ? { jsonrpc: "2.0", id, result: held } : await forward());
    });
  }

  offer(price, payTo) {
    const extra = { name: this.usdcName, version: "2" };
    return offer(price, payTo, { network: `eip155:${this.id}`, asset: this.usdc, extra });
  }

  /** Submits an EIP-3009 payment, as a facilitator does. */
  async settle({ authorization, signature }) {
    const { from, to, value, validAfter, validBefore, nonce } = authorization;
    const sender = await gasPayer(this.chain);
    const args = [
      from,
      to,
      BigInt(value),
      BigInt(validAfter),
      BigInt(validBefore),
      nonce,
      signature,
    ];
    await this.mined(await sender.writeContract({ address: this.usdc, abi: SETTLE, args }));
  }

  async mined(hash) {
    await until(`transaction ${hash}`, () => this.chain.rpc("eth_getTransactionReceipt", hash));
    return hash;
  }
}

/** A seller that asks its price on each of `networks`. */
export function startSeller(scope, networks, script = {}) {
  return Seller.start(scope, undefined, {
    offers() {
      return networks.map((network) => network.offer(this.price, this.payTo));
    },
    async settle({ accepted, payload }) {
      await networks.find(({ id }) => accepted.network === `eip155:${id}`).settle(payload);
      return { success: true };
    },
    ...script,
  });
}
