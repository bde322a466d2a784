// Uniswap v3 from its published bytecode, with one pool of USDC and a second token at par.
//
// Only the packages' artifacts are read. package.json replaces their `hardhat-watcher` with a small
// package, as it would otherwise install all of Hardhat.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { createWalletClient, erc20Abi, http, maxUint256, toHex, zeroAddress } from "viem";
import { atoms, newAccount, USDC } from "./chain.mjs";

/** SwapRouter02 on Base. */
export const ROUTER = "0x2626664c2603336E57B271c5C0b26F421741e481";
export const SWAP = "exactInputSingle((address,address,uint24,address,uint256,uint256,uint160))";
export const POOL_FEE = 3000;

const RESERVE = atoms("1000000");
const PRICE_OF_ONE = 2n ** 96n;
const WIDEST_TICK = 887_220;

const load = createRequire(import.meta.url);
const uniswap = (name, contract) =>
  load(`@uniswap/${name}/artifacts/contracts/${contract}.sol/${contract}.json`);

/**
 * Gives the second token's address.
 * @param {import("./chain.mjs").Chain} chain
 */
export async function deployUniswap(chain) {
  const account = newAccount();
  const transport = http(chain.rpcUrl, { timeout: 60_000 });
  /** @type {any} */
  const sender = createWalletClient({ account, chain: chain.client.chain, transport });
  await chain.rpc("anvil_setBalance", account.address, toHex(10n ** 20n));
  await chain.fund(account.address, RESERVE);

  const gas = 12_000_000n;
  /** @returns {Promise<any>} */
  const mined = async (hash) => {
    const receipt = await chain.client.waitForTransactionReceipt({ hash });
    assert.equal(receipt.status, "success");
    return receipt.contractAddress;
  };
  const deploy = async ({ abi, bytecode }, ...args) =>
    mined(await sender.deployContract({ abi, bytecode, args, gas }));
  const write = async (address, abi, functionName, ...args) =>
    mined(await sender.writeContract({ address, abi, functionName, args, gas }));

  const erc20 = load("@openzeppelin/contracts/build/contracts/ERC20PresetFixedSupply.json");
  const token = await deploy(erc20, "Play Token", "PLAY", RESERVE, account.address);
  const factory = await deploy(uniswap("v3-core", "UniswapV3Factory"));
  const manager = uniswap("v3-periphery", "NonfungiblePositionManager");
  const positions = await deploy(manager, factory, zeroAddress, zeroAddress);
  const routerCode = uniswap("swap-router-contracts", "SwapRouter02");
  const router = await deploy(routerCode, zeroAddress, factory, positions, zeroAddress);
  await chain.rpc("anvil_setCode", ROUTER, await chain.client.getCode({ address: router }));
  // The router's one storage slot starts at the largest number.
  await chain.rpc("anvil_setStorageAt", ROUTER, "0x0", toHex(maxUint256));

  const pair = [USDC, token].sort((one, other) => (BigInt(one) < BigInt(other) ? -1 : 1));
  const pool = [...pair, POOL_FEE];
  await write(positions, manager.abi, "createAndInitializePoolIfNecessary", ...pool, PRICE_OF_ONE);
  for (const side of pair) await write(side, erc20Abi, "approve", positions, RESERVE);
  const liquidity = [-WIDEST_TICK, WIDEST_TICK, RESERVE, RESERVE, 0n, 0n];
  await write(positions, manager.abi, "mint", [...pool, ...liquidity, account.address, maxUint256]);
  return token;
}
