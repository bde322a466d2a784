// x402 messages, as a seller writes and reads them.
import { atoms, NETWORK, USDC, USDC_DOMAIN } from "./chain.mjs";

/** @param {unknown} message */
const encodeHeader = (message) => Buffer.from(JSON.stringify(message)).toString("base64");

/** @param {string} header */
export const decodeHeader = (header) => JSON.parse(Buffer.from(header, "base64").toString());

/**
 * A version 2 offer for EIP-3009.
 * @param {string} price
 * @param {string} payTo
 */
export const offer = (price, payTo, changes = {}) => ({
  scheme: "exact",
  network: NETWORK,
  amount: String(atoms(price)),
  asset: USDC,
  payTo,
  maxTimeoutSeconds: 300,
  extra: USDC_DOMAIN,
  ...changes,
});

/**
 * The same offer as version 1 writes it.
 * @param {ReturnType<typeof offer>} current
 * @param {string} resource
 */
export const asVersion1 = ({ amount, ...current }, resource) => ({
  ...current,
  network: "sandbox",
  maxAmountRequired: amount,
  resource,
  description: "The goods",
  mimeType: "text/plain",
});

/**
 * The headers of a version 2 challenge.
 * @param {string} url
 * @param {object[]} accepts
 */
export const challengeHeaders = (url, accepts, more = {}) => ({
  "payment-required": encodeHeader({ x402Version: 2, resource: { url }, accepts, ...more }),
});
