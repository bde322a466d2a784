// The desktop app on a session of its own: how soon it shows a request, and what it costs when idle.
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Keychain, Notifications, Tray } from "../tests/desktop/harness/services.mjs";
import { Session } from "../tests/desktop/harness/session.mjs";
import { Agent } from "../tests/support/agent.mjs";
import { newAddress } from "../tests/support/chain.mjs";
import { binary } from "../tests/support/process.mjs";
import { until } from "../tests/support/wait.mjs";
import { Cli, weekly } from "../tests/support/wallet.mjs";
import { median } from "./measure.mjs";
import { printAmount, printTime, startTable } from "./table.mjs";

const MAIN = "Purser";
const ROUNDS = 5;
const IDLE_SECONDS = 30;
/** Longer than the tray keeps an answered request. */
const REST_MS = 6_000;
/** Longer than the wallet waits before it indexes its ledger. */
const SETTLE_MS = 15_000;

/** @param {string} path */
const proc = (path) => readFileSync(`/proc/${path}`, "utf8");

/**
 * One file of each of a process's threads.
 * @param {number | undefined} pid
 * @param {string} file
 */
const ofThreads = (pid, file) =>
  readdirSync(`/proc/${pid}/task`).map((thread) => proc(`${pid}/task/${thread}/${file}`));

/** @param {number | undefined} pid */
const cpuNanos = (pid) =>
  new Map(
    readdirSync(`/proc/${pid}/task`).map((thread) => [
      thread,
      Number.parseInt(proc(`${pid}/task/${thread}/schedstat`), 10),
    ]),
  );

/**
 * When a program next prints `text`.
 * @param {import("node:stream").Readable} stream
 * @param {string} text
 */
async function prints(stream, text) {
  const signal = AbortSignal.timeout(20_000);
  for (let seen = ""; !seen.includes(text); ) seen += await once(stream, "data", { signal });
  return performance.now();
}

/** @param {import("../tests/support/process.mjs").Scope} scope */
export async function benchDesktop(scope) {
  const session = await Session.start(scope);
  await Promise.all([Keychain, Notifications, Tray].map((service) => service.start(session)));
  const program = binary("purser-desktop");
  const { pid } = session.launch(program, ["--port", "0"]).child;
  const cli = new Cli(session.env.PURSER_HOME);
  const { mcp_url: url } = await until("the wallet", () => cli.status());
  const agent = await Agent.connect(scope, url, (await cli.issue(weekly("1"))).token);
  await agent.pay(newAddress(), "0.01");
  const closeWindow = async () => {
    await session.press(MAIN, "alt+F4");
    await session.windowGoes(MAIN, { visible: false });
  };

  const openings = [];
  while (openings.length < ROUNDS) {
    await closeWindow();
    await sleep(1_000);
    const start = performance.now();
    session.launch(program);
    const window = await session.windowOpens(MAIN);
    // The heading is drawn once the page has the wallet. Taking pictures adds to the figure.
    const heading = ["-window", window, "-crop", "300x40+210+20", "-format", "%k", "info:"];
    await until("the page", async () => Number(await session.run("import", ...heading)) > 20);
    openings.push(performance.now() - start);
  }
  await closeWindow();

  const watched = ["member=Notify", "member=LayoutUpdated"];
  const monitor = session.launch("stdbuf", ["-oL", "dbus-monitor", ...watched]).child;
  const [notified, listed] = /** @type {number[][]} */ ([[], []]);
  while (notified.length < ROUNDS) {
    await sleep(REST_MS);
    const start = performance.now();
    const [notification, menu] = await Promise.all([
      prints(monitor.stdout, "member=Notify"),
      prints(monitor.stdout, "member=LayoutUpdated"),
      agent.pay(newAddress(), "2", { wait_seconds: 0 }),
    ]);
    notified.push(notification - start);
    listed.push(menu - start);
    await cli.run(["deny", "--all"]);
  }

  await sleep(SETTLE_MS);
  const before = cpuNanos(pid);
  await sleep(IDLE_SECONDS * 1000);
  let nanos = 0;
  for (const [thread, now] of cpuNanos(pid)) nanos += now - (before.get(thread) ?? 0);
  const privateKib = /Private_Dirty:\s+(\d+)/.exec(proc(`${pid}/smaps_rollup`))?.[1];
  const children = ofThreads(pid, "children").join(" ").match(/\d+/g) ?? [];
  const pages = children.filter((child) => proc(`${child}/comm`).startsWith("WebKitWeb"));

  startTable("The desktop app, with play money", ["Figure"]);
  printTime("An agent's call to its notification, median ms", median(notified), { atMost: 100 });
  printTime("The same to the tray's menu, median ms", median(listed), { atMost: 100 });
  printTime("A second launch to a drawn window, median ms", median(openings), { atMost: 1000 });
  printAmount("No window: private memory, MiB", Number(privateKib) / 1024, "MiB", { atMost: 40 });
  printAmount("No window: web content processes", pages.length, "", { atMost: 0 });
  printAmount("No window: CPU, % of a core", nanos / IDLE_SECONDS / 1e7, "%", { atMost: 0.1 });
}
