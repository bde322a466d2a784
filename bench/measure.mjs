// Loads a server, and reads its latency, throughput and CPU time.
import { readFileSync } from "node:fs";
import { atOnce } from "../tests/support/wait.mjs";
import { openConnection } from "./connection.mjs";

/** @typedef {{ call: import("./connection.mjs").Call, pid?: number }} Subject */
/** @typedef {{ medianMs: number, perSecond: number, cpuMs: number }} Figures */

const ROUNDS = 3;
const MS_PER_TICK = 10;

/** @param {number[]} values */
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/**
 * User and system time over all threads; NaN where there is no /proc.
 * @param {number | undefined} pid
 */
function cpuMs(pid) {
  if (process.platform !== "linux") return Number.NaN;
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  const afterName = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const [user, system] = afterName.slice(11, 13).map(Number);
  return (user + system) * MS_PER_TICK;
}

/**
 * @param {number | undefined} pid
 * @param {"VmRSS" | "VmHWM" | "RssAnon"} field Resident now, at its peak, or not shared.
 */
export function memoryMib(pid, field) {
  if (process.platform !== "linux") return Number.NaN;
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)?.[1]) / 1024;
}

/**
 * The median milliseconds of `action`, done `count` times in a row.
 * @param {number} count
 * @param {() => Promise<unknown>} action
 */
export async function medianMs(count, action) {
  const times = [];
  while (times.length < count) {
    const start = performance.now();
    await action();
    times.push(performance.now() - start);
  }
  return median(times);
}

/**
 * Each connection sends its next call when it has the last answer.
 * @param {Subject} subject
 * @param {number} connections
 * @param {number} seconds
 * @returns {Promise<Figures>}
 */
async function load({ call, pid }, connections, seconds) {
  const open = await atOnce(connections, () => openConnection(call));
  /** @type {number[]} */
  const times = [];
  const [cpuBefore, start] = [cpuMs(pid), performance.now()];
  await atOnce(connections, async (index) => {
    do times.push(await open[index].timeCall());
    while (performance.now() - start < seconds * 1000);
    open[index].close();
  });
  return {
    medianMs: median(times),
    perSecond: (times.length * 1000) / (performance.now() - start),
    cpuMs: (cpuMs(pid) - cpuBefore) / times.length,
  };
}

/**
 * The subjects take turns, so that a busy moment of the machine does not fall on one alone. Gives
 * each one's median round, after a round to warm up.
 * @param {Subject[]} subjects
 * @param {{ connections: number, seconds: number }} settings
 * @returns {Promise<Figures[]>}
 */
export async function compare(subjects, { connections, seconds }) {
  /** @type {Figures[][]} */
  const results = subjects.map(() => []);
  for (let round = 0; round <= ROUNDS; round++) {
    for (const [index, subject] of subjects.entries()) {
      results[index].push(await load(subject, connections, seconds));
    }
  }
  return results.map(([_warmUp, ...rounds]) => ({
    medianMs: median(rounds.map(({ medianMs }) => medianMs)),
    perSecond: median(rounds.map(({ perSecond }) => perSecond)),
    cpuMs: median(rounds.map(({ cpuMs }) => cpuMs)),
  }));
}

/**
 * Sends `size` calls at once, `count` times. Gives the median time of the slowest in each burst.
 * @param {Subject} subject
 * @param {{ size: number, count: number }} settings
 */
export async function bursts({ call, pid }, { size, count }) {
  const open = await atOnce(size, () => openConnection(call));
  const slowest = [];
  const cpuBefore = cpuMs(pid);
  for (let burst = 0; burst < count; burst++) {
    slowest.push(Math.max(...(await atOnce(size, (index) => open[index].timeCall()))));
  }
  for (const connection of open) connection.close();
  return { medianMs: median(slowest), cpuMs: (cpuMs(pid) - cpuBefore) / (size * count) };
}
