// The official clients of both generations, by each way into a card.
import * as newer from "@modelcontextprotocol/client";
import { StdioClientTransport as NewerStdio } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CLIENT_INFO } from "./agent.mjs";
import { binary } from "./process.mjs";

const STATELESS = { versionNegotiation: { mode: { pin: "2026-07-28" } } };

export const SDKS = {
  "the 1.x client": {
    client: () => new Client(CLIENT_INFO),
    Http: StreamableHTTPClientTransport,
    Stdio: StdioClientTransport,
    call: (client, request, options) => client.callTool(request, undefined, options),
  },
  "the 2.x client on 2026-07-28": {
    client: () => new newer.Client(CLIENT_INFO, STATELESS),
    Http: newer.StreamableHTTPClientTransport,
    Stdio: NewerStdio,
    call: (client, request, options) => client.callTool(request, options),
  },
};

export const bridgeFor = (wallet, token) => ({
  command: binary("purser"),
  args: ["mcp"],
  env: { PURSER_HOME: wallet.home, PURSER_CARD: token },
});

export async function open(scope, sdk, transport) {
  const client = sdk.client();
  scope.after(() => client.close());
  await client.connect(transport);
  await client.listTools();
  return client;
}
