// The agent's side: the official MCP client, holding one card.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { until } from "./wait.mjs";

export const CLIENT_INFO = { name: "test-agent", version: "1.0.0" };
export const NO_WAIT = { wait_seconds: 0 };

/** @param {string} token */
export const bearer = (token) => ({ authorization: `Bearer ${token}` });

export class Agent {
  /**
   * @param {import("./process.mjs").Scope} scope
   * @param {string} mcpUrl
   * @param {string} token
   */
  static async connect(scope, mcpUrl, token) {
    const client = new Client(CLIENT_INFO);
    const requestInit = { headers: bearer(token) };
    await client.connect(new StreamableHTTPClientTransport(new URL(mcpUrl), { requestInit }));
    scope.after(() => client.close());
    // From here on the client checks each answer against the tool's output schema.
    await client.listTools();
    return new Agent(client);
  }

  /** @param {Client} client */
  constructor(client) {
    this.client = client;
  }

  /**
   * Calls a tool, and gives its structured content.
   * @param {string} name
   * @param {Record<string, unknown>} args
   * @returns {Promise<any>}
   */
  async call(name, args = {}) {
    const result = await this.client.callTool({ name, arguments: args });
    assert.ok(result.structuredContent, `${name} gave only ${JSON.stringify(result)}`);
    return result.structuredContent;
  }

  card() {
    return this.call("card");
  }

  /**
   * @param {string} to
   * @param {string} amount
   */
  pay(to, amount, more = {}) {
    return this.call("pay", { to, amount, ...more });
  }

  /** @param {string} url */
  fetch(url, more = {}) {
    return this.call("paid_fetch", { url, ...more });
  }

  /** @param {string} paymentId */
  check(paymentId, more = {}) {
    return this.call("check_payment", { payment_id: paymentId, ...more });
  }

  /**
   * Waits until a payment is neither pending nor waiting for the owner.
   * @param {string} paymentId
   */
  outcome(paymentId) {
    return until(`the outcome of ${paymentId}`, async () => {
      const payment = await this.check(paymentId);
      assert.doesNotMatch(payment.status, /^(pending|approval_required)$/);
      return payment;
    });
  }
}

/**
 * Asserts the fields that `expected` names, by value or by pattern, and shows all on failure.
 * @param {any} actual
 * @param {Record<string, unknown>} expected
 */
export function assertHas(actual, expected) {
  for (const [field, wanted] of Object.entries(expected)) {
    const message = `expected ${field} to be ${wanted} in ${JSON.stringify(actual)?.slice(0, 2000)}`;
    if (wanted instanceof RegExp) assert.match(actual[field] ?? "", wanted, message);
    else assert.deepEqual(actual[field], wanted, message);
  }
}
