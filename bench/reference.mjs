// The least that can pay a seller over MCP: the official SDK, @x402/fetch and viem, with no limits
// and no ledger. Like Purser, it keeps no sessions.
import { json } from "node:stream/consumers";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { ExactEvmScheme } from "@x402/evm/exact/client";
import { wrapFetchWithPaymentFromConfig } from "@x402/fetch";
import { z } from "zod";
import { NETWORK, newAccount } from "../tests/support/chain.mjs";
import { listen } from "../tests/support/http.mjs";
import { WHOLE_PROCESS } from "../tests/support/process.mjs";

const account = newAccount();
const paidFetch = wrapFetchWithPaymentFromConfig(fetch, {
  schemes: [{ network: NETWORK, client: new ExactEvmScheme(account) }],
  spendControls: false,
});
const fetchTool = { inputSchema: z.object({ url: z.string() }) };

/** @param {string} text */
const answer = (text) => ({ content: [{ type: /** @type {const} */ ("text"), text }] });

const { url } = await listen(WHOLE_PROCESS, async (request, response) => {
  const server = new McpServer({ name: "reference", version: "1.0.0" });
  server.registerTool("card", {}, () => answer(`account ${account.address}`));
  server.registerTool("paid_fetch", fetchTool, async ({ url }) => {
    return answer(await (await paidFetch(url)).text());
  });
  const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
  response.on("close", () => server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response, await json(request));
});
console.log(JSON.stringify({ mcpUrl: `${url}/mcp` }));
