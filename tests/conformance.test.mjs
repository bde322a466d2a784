// The protocol's own conformance suite and the Inspector's command line.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { assertHas } from "./support/agent.mjs";
import { atoms, newAddress } from "./support/chain.mjs";
import { bridgeFor } from "./support/clients.mjs";
import { run, temporaryFolder } from "./support/process.mjs";
import { weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

/** The checks that must pass, by scenario. */
const APPLY = {
  "server-initialize": "server-initialize",
  ping: "ping",
  "tools-list": "tools-list",
  // Its other check wants a loopback Origin accepted, and the port takes no web page at all.
  "dns-rebinding-protection": "localhost-host-rebinding-rejected",
};
const DO_NOT_APPLY = {
  "calls a test tool that only the suite's own server has":
    /^(tools-call|elicitation|json-schema)-/,
  "needs a capability that Purser does not declare": /^(resources|prompts|logging|completion)-/,
  "needs a session, and Purser keeps none": /^server-sse-/,
};

const installed = (path) =>
  fileURLToPath(new URL(`node_modules/@modelcontextprotocol/${path}`, import.meta.url));
const { wallet, chain } = await startWorld({ after });
const card = await wallet.issue(weekly("10"));

test("every conformance scenario passes, or has its reason not to apply", async (t) => {
  // The suite needs Node 22, which scripts/test provides.
  const node = process.env.PURSER_NEWER_NODE || process.execPath;
  const results = temporaryFolder();
  const args = ["server", "--url", card.card_url, "--suite", "all", "--output-dir", results];
  const { stderr } = await run(node, [installed("conformance/dist/index.js"), ...args]);
  const passed = [];
  for (const folder of readdirSync(results)) {
    const scenario = /^server-(.+)-\d{4}-\d\d-\d\dT/.exec(folder)[1];
    if (scenario in APPLY) {
      const checks = JSON.parse(readFileSync(join(results, folder, "checks.json"), "utf8"));
      assertHas(
        checks.find(({ id }) => id === APPLY[scenario]),
        { status: "SUCCESS" },
      );
      passed.push(scenario);
    } else {
      const [reason] = Object.entries(DO_NOT_APPLY).find(([, names]) => names.test(scenario)) ?? [];
      assert.ok(reason, `${scenario} is new: does it apply?`);
      t.diagnostic(`${scenario} ${reason}`);
    }
  }
  assert.deepEqual(passed.sort(), Object.keys(APPLY).sort(), stderr.slice(-300));
});

const bridge = bridgeFor(wallet, card.token);
for (const [way, target, flags] of [
  ["HTTP", [wallet.mcpUrl], ["--header", `Authorization: Bearer ${card.token}`]],
  ["the bridge", [bridge.command, ...bridge.args], []],
]) {
  test(`the Inspector lists the tools and pays over ${way}`, async () => {
    const inspect = async (...args) => {
      // It looks for its own manifest above the working folder.
      const cwd = installed("inspector-cli/build");
      const command = ["index.js", ...target, ...args, ...flags];
      const { stdout, stderr, exitCode } = await run(
        "sh",
        ["-c", 'cd "$0" && exec "$@"', cwd, process.execPath, ...command],
        { env: bridge.env },
      );
      assert.equal(exitCode, 0, stderr);
      return JSON.parse(stdout);
    };
    const { tools } = await inspect("--method", "tools/list");
    assert.ok(tools.some(({ name }) => name === "paid_fetch"));
    const payee = newAddress();
    const call = ["--tool-name", "pay", "--tool-arg", `to=${payee}`, 'amount="1.5"'];
    const { structuredContent } = await inspect("--method", "tools/call", ...call);
    assertHas(structuredContent, { status: "confirmed" });
    assert.equal(await chain.balance(payee), atoms("1.5"));
  });
}
