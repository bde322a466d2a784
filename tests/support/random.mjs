// Generated inputs that a seed repeats.
import { createHash } from "node:crypto";
import { bytesToHex, getAddress } from "viem";

export const SEED = process.env.PURSER_SEED ?? "purser";

export function seeded(seed = SEED) {
  let draws = 0;
  const bytes = (outputLength) =>
    createHash("shake256", { outputLength }).update(`${seed}/${draws++}`).digest();
  const below = (limit) => bytes(6).readUIntBE(0, 6) % limit;
  return {
    hex: (length) => bytesToHex(bytes(length)),
    address: () => getAddress(bytesToHex(bytes(20))),
    between: (low, high) => low + below(high - low + 1),
    /** At least 1 and of any magnitude, since encodings go wrong at byte boundaries. */
    upToBits: (bits) => 1 + below(2 ** (1 + below(bits))),
    pick: (items) => items[below(items.length)],
    list: (most, item) => Array.from({ length: 1 + below(most) }, item),
  };
}
