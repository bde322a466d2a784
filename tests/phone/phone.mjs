// The person with the phone: WalletKit for the protocol, and viem for the key.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { Worker } from "node:worker_threads";
import { createWalletClient, http, parseEther, toHex } from "viem";
import { atoms, NETWORK, newAccount } from "../support/chain.mjs";
import { binary, launch, stop } from "../support/process.mjs";
import { until } from "../support/wait.mjs";
import { PASSPHRASE } from "../support/wallet.mjs";
import { startWorld } from "../support/world.mjs";
import { PROJECT_ID, Relay } from "./relay.mjs";

export const DECLINED = { code: 5000, message: "User rejected." };

export class Phone {
  account = newAccount();
  /** @type {import("viem").Address} What it shares, which a contract wallet's key is not. */
  address = this.account.address;
  topic = "";
  /** What WalletKit has raised and nobody has taken yet. */
  raised = { session_proposal: [], session_request: [], session_delete: [], fetch: [] };
  #calls = new Map();
  #worker;

  /** With 500 USDC, and ether for gas. */
  static async start(scope, relay, chain) {
    const phone = new Phone(relay, chain);
    scope.after(async () => {
      await phone.#worker.terminate();
      assert.deepEqual(phone.raised.fetch, [], "WalletKit tried to reach more than the relay");
    });
    await chain.fund(phone.address, atoms("500"));
    await chain.rpc("anvil_setBalance", phone.address, toHex(parseEther("1")));
    return phone;
  }

  constructor(relay, chain) {
    this.chain = chain;
    const workerData = { relayUrl: relay.url, projectId: PROJECT_ID };
    this.#worker = new Worker(new URL("walletkit.mjs", import.meta.url), { workerData });
    this.#worker.on("message", ({ event, data, id, ...outcome }) => {
      if (event) this.raised[event].push(data);
      else this.#calls.get(id)(outcome);
    });
  }

  /** Calls a method of WalletKit. */
  async kit(method, argument) {
    const id = this.#calls.size;
    this.#worker.postMessage({ id, method, argument });
    const { result, error } = await new Promise((resolve) => this.#calls.set(id, resolve));
    assert.equal(error, undefined, `WalletKit's ${method} failed`);
    return result;
  }

  next(event) {
    return until(`the phone's ${event}`, () => this.raised[event].shift());
  }

  namespaces({ address = this.address, chains = [NETWORK] } = {}) {
    const accounts = chains.map((chain) => `${chain}:${address}`);
    const methods = ["eth_signTypedData_v4", "eth_sendTransaction"];
    return { eip155: { chains, accounts, methods, events: ["accountsChanged", "chainChanged"] } };
  }

  async scan(uri) {
    await this.kit("pair", { uri });
    return this.next("session_proposal");
  }

  async connect(uri, { ageMs = 0, ...grant } = {}) {
    const { id } = await this.scan(uri);
    const approval = { id, ageMs, namespaces: this.namespaces(grant) };
    this.topic = (await this.kit("approveAged", approval)).topic;
  }

  /** The next prompt on its screen. */
  async prompt() {
    const { id, topic, params } = await this.next("session_request");
    const { method, params: given } = params.request;
    const typed = method === "eth_signTypedData_v4" ? JSON.parse(given[1]) : undefined;
    const sender = createWalletClient({
      account: this.account,
      chain: this.chain.client.chain,
      transport: http(this.chain.rpcUrl),
    });
    const reply = (via, outcome) => {
      return this.kit(via, { topic, response: { id, jsonrpc: "2.0", ...outcome } });
    };
    const prompt = {
      method,
      typed,
      /** Signs or sends, and tells nobody. */
      carryOut: (more = {}) =>
        typed
          ? this.account.signTypedData(typed)
          : sender.sendTransaction({ to: given[0].to, data: given[0].data, ...more }),
      answer: (result) => reply("respondSessionRequest", { result }).then(() => result),
      answerAgain: (result) => reply("answerAgain", { result }),
      reject: (error = DECLINED) => reply("respondSessionRequest", { error }),
      confirm: async () => prompt.answer(await prompt.carryOut()),
    };
    return prompt;
  }
}

/** Runs `purser phone pair`, with `scan` as the phone's part. Gives the command's last line. */
export async function pair(scope, wallet, scan, passphrase = PASSPHRASE) {
  const args = ["phone", "pair", "--json", "--passphrase-stdin"];
  const { child, printed } = launch(binary("purser"), args, wallet.env);
  scope.after(() => stop(child));
  const ended = once(child, "close");
  child.stdin.end(`${passphrase}\n`);
  const [first] = await once(createInterface(child.stdout), "line");
  assert.ok(JSON.parse(first).uri, first);
  await scan(JSON.parse(first).uri);
  await ended;
  return JSON.parse(printed.stdout.trim().split("\n").at(-1));
}

/** A wallet that knows the relay, and a phone. They are paired unless `paired` is false. */
export async function startPhoneWorld(scope, { paired = true, ...options } = {}) {
  const [world, relay] = await Promise.all([startWorld(scope, options), Relay.start(scope)]);
  const { wallet, chain } = world;
  const phone = await Phone.start(scope, relay, chain);
  await wallet.run(["phone", "relay", "--url", relay.url, "--project-id", PROJECT_ID]);
  const status = () => wallet.run(["phone", "status"]);
  const extras = {
    relay,
    phone,
    status,
    /** Waits for a health, and gives the status. */
    health: (wanted) =>
      until(`the phone to be ${wanted}`, async () => {
        const found = await status();
        assert.equal(found.health, wanted);
        return found;
      }),
    /** `purser phone ...`, with the passphrase. */
    ask: (...args) => wallet.run(["phone", ...args], PASSPHRASE),
    refusal: (...args) => wallet.refusal(["phone", ...args], PASSPHRASE),
    /** Waits until Purser has saved and acknowledged all that the phone has sent. */
    heard: () =>
      until("Purser to read its mail", () =>
        relay.mail.every(
          (it) => it.topic !== phone.topic || it.from === "desktop" || it.acknowledged.size > 1,
        ),
      ),
    /** Waits for a payment's status, and gives its row. */
    row: (id, wanted) =>
      until(`${id} to be ${wanted}`, async () => {
        const found = (await wallet.ledger()).find((row) => row.payment_id === id);
        assert.equal(found.status, wanted);
        return found;
      }),
    /** The account's books hold, and every transfer from the phone is one row that says so. */
    async assertAllBooks() {
      await world.assertBooks();
      const rows = (await wallet.ledger()).filter((row) => row.paid_from === phone.address);
      const booked = rows.filter((row) => row.status === "confirmed");
      const sent = await chain.transfers({ from: phone.address });
      assert.deepEqual(
        booked.map((row) => `${row.tx} ${row.to} ${atoms(row.moved ?? row.amount)}`).sort(),
        sent.map(({ tx, to, value }) => `${tx} ${to} ${value}`).sort(),
      );
    },
  };
  if (paired) {
    await pair(scope, wallet, (uri) => phone.connect(uri));
    await extras.health("ready");
  }
  return { ...world, ...extras };
}
