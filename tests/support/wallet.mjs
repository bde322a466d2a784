// The owner's side: a `purser serve`, and the command line that talks to it.
import assert from "node:assert/strict";
import { binary, run, startServer, stop, temporaryFolder, WHOLE_PROCESS } from "./process.mjs";

export const PASSPHRASE = "sandbox";
export const WEEK = 604_800;

/**
 * Terms with a weekly budget.
 * @param {string} amount
 */
export const weekly = (amount, more = {}) => ({
  pay: { period: { amount, seconds: WEEK } },
  ...more,
});

/** The command line on one data folder, whichever program holds it. */
export class Cli {
  #cardsIssued = 0;

  /** @param {string} home */
  constructor(home) {
    this.home = home;
    this.env = { PURSER_HOME: home };
  }

  /**
   * Runs a command with `--json`, and gives its exit code and output.
   * @param {string[]} args
   * @param {string} [passphrase]
   */
  attempt(args, passphrase) {
    const flags = passphrase === undefined ? ["--json"] : ["--json", "--passphrase-stdin"];
    const input = passphrase === undefined ? "" : `${passphrase}\n`;
    return run(binary("purser"), [...args, ...flags], { env: this.env, input });
  }

  /**
   * Runs a command that must succeed, and gives its JSON.
   * @param {string[]} args
   * @param {string} [passphrase]
   * @returns {Promise<any>}
   */
  async run(args, passphrase) {
    const { exitCode, stdout, stderr } = await this.attempt(args, passphrase);
    assert.equal(exitCode, 0, `purser ${args.join(" ")} failed: ${stdout}${stderr}`);
    return JSON.parse(stdout);
  }

  /**
   * Runs a command that must fail, and gives its refusal.
   * @param {string[]} args
   * @param {string} [passphrase]
   * @returns {Promise<{ code: string, field?: string, message: string }>}
   */
  async refusal(args, passphrase) {
    const { exitCode, stdout, stderr } = await this.attempt(args, passphrase);
    assert.notEqual(exitCode, 0, `purser ${args.join(" ")} succeeded: ${stdout}`);
    return JSON.parse(stdout || stderr);
  }

  /** @param {object} terms */
  issue(terms, name = `Card ${++this.#cardsIssued}`) {
    const args = ["card", "issue", "--name", name, "--terms", JSON.stringify(terms)];
    return this.run(args, PASSPHRASE);
  }

  /** @param {string} cardId */
  show(cardId) {
    return this.run(["card", "show", cardId]);
  }

  status() {
    return this.run(["status"]);
  }

  /** @returns {Promise<any[]>} */
  approvals() {
    return this.run(["approvals"]);
  }

  /** @param {string} paymentId */
  approve(paymentId) {
    return this.run(["approve", paymentId], PASSPHRASE);
  }

  /**
   * @param {string} [cardId]
   * @returns {Promise<any[]>}
   */
  ledger(cardId) {
    return this.run(cardId ? ["ledger", "--card", cardId] : ["ledger"]);
  }
}

export class Wallet extends Cli {
  mcpUrl = "";
  /** @type {import("viem").Address} */
  account = "0x";
  /** Set where the sandbox runs inside the wallet. */
  sandboxUrl = "";
  /** @type {import("./process.mjs").Child | undefined} */
  child;

  /**
   * @param {import("./process.mjs").Scope} scope
   * @param {string[]} serveArgs
   */
  constructor(scope, serveArgs, home = temporaryFolder()) {
    super(home);
    scope.after(() => this.stop());
    this.serveArgs = serveArgs;
  }

  /** Takes a free port the first time, and the same one after that. */
  async start() {
    const port = this.mcpUrl ? new URL(this.mcpUrl).port : "0";
    const args = ["serve", ...this.serveArgs, "--port", port, "--json"];
    const { child, ready } = await startServer(WHOLE_PROCESS, binary("purser"), args, this.env);
    this.child = child;
    this.mcpUrl = ready.mcp_url;
    this.account = ready.account;
    this.sandboxUrl = ready.sandbox_url;
    return this;
  }

  /** @param {NodeJS.Signals} [signal] SIGKILL unless given. */
  async stop(signal) {
    if (this.child) await stop(this.child, signal);
  }

  /** Kills the wallet as a crash would, and starts it again. */
  async restart() {
    await this.stop();
    await this.start();
  }
}
