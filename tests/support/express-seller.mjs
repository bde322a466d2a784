import { paymentMiddleware } from "@x402/express";
import express from "express";
import { atoms, NETWORK, newAddress, USDC, USDC_DOMAIN } from "./chain.mjs";
import { listen } from "./http.mjs";

/**
 * A seller on `@x402/express` that echoes the request for 0.01 USDC.
 * `server` makes its resource server from its origin.
 */
export async function startExpressSeller(scope, { server, extensions, extra }) {
  const app = express();
  const { url: origin, host } = await listen(scope, app);
  const payTo = newAddress();
  const price = { amount: String(atoms("0.01")), asset: USDC, extra: USDC_DOMAIN };
  const accepts = { scheme: "exact", network: NETWORK, payTo, price, extra };
  app.use(express.text({ type: () => true }));
  app.use(paymentMiddleware({ "/echo": { accepts, extensions } }, server(origin)));
  app.all("/echo", (request, response) => {
    response.json({ note: request.get("x-note"), body: request.body });
  });
  return { url: `${origin}/echo`, host, payTo };
}
