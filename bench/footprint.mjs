// What a server costs before it does anything: its start, and its memory at rest.
import { setTimeout as sleep } from "node:timers/promises";
import { openConnection, toolCall } from "./connection.mjs";
import { median, memoryMib } from "./measure.mjs";

const STARTS = 7;
const REST_MS = 3_000;

/**
 * @typedef {object} Started
 * @property {{ mcpUrl: string, token?: string }} server
 * @property {number | undefined} pid
 * @property {() => Promise<unknown>} stop
 */

/**
 * Times a launch up to the answer to its first `card` call.
 * @param {() => Promise<Started>} start
 */
export async function footprint(start) {
  const times = [];
  let residentMib = Number.NaN;
  while (times.length < STARTS) {
    const began = performance.now();
    const { server, pid, stop } = await start();
    const connection = await openConnection(toolCall(server, "card", {}, "account"));
    await connection.timeCall();
    times.push(performance.now() - began);
    if (times.length === STARTS) {
      await sleep(REST_MS);
      residentMib = memoryMib(pid, "VmRSS");
    }
    connection.close();
    await stop();
  }
  return { startMs: median(times), residentMib };
}
