import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 60_000;
const POLL_MS = 50;

/**
 * Retries `probe` until it gives something truthy without throwing.
 * @template T
 * @param {string} what
 * @param {() => T | Promise<T>} probe
 * @returns {Promise<NonNullable<T>>}
 */
export async function until(what, probe, timeoutMs = PATIENCE_MS) {
  const deadline = Date.now() + timeoutMs;
  for (let cause; ; await sleep(POLL_MS)) {
    try {
      const found = await probe();
      if (found) return found;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${what}`, { cause });
  }
}

/**
 * Runs `task` for each index below `count`, all at once.
 * @template T
 * @param {number} count
 * @param {(index: number) => Promise<T>} task
 */
export const atOnce = (count, task) =>
  Promise.all(Array.from({ length: count }, (_, index) => task(index)));
