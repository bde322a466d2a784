// Every tool through HTTP and stdio, and every command and window query that can be repeated.
import { PASSPHRASE } from "../tests/support/wallet.mjs";
import { startBridge } from "./bridge.mjs";
import { openConnection, toolCall } from "./connection.mjs";
import { medianMs } from "./measure.mjs";
import { openSocket } from "./owner.mjs";

const QUICK = 101;
const SLOW = 7;

/**
 * Gives each one's median milliseconds, by name.
 * @param {import("./main.mjs").World} world
 * @param {{ id: string, token: string, payee: string, paymentId: string }} card A card that has paid.
 * @param {{ url: string, goods: string }} seller
 */
export async function timeSurfaces(world, { id, token, payee, paymentId }, seller) {
  const { wallet } = world;
  /** @type {Map<string, number>} */
  const times = new Map();
  const subcard = { name: "Bench", terms: {} };
  const { card_id: childId } = await (await world.connect(token)).call("issue_subcard", subcard);
  /** @type {[string, number, readonly [string, object, string]][]} */
  const tools = [
    ["`card`", QUICK, ["card", {}, "account"]],
    ["`pay`", SLOW, ["pay", { to: payee, amount: "0.01" }, "confirmed"]],
    ["`pay`, refused", QUICK, ["pay", { to: payee, amount: "26" }, "over_period_limit"]],
    ["`paid_fetch`", QUICK, ["paid_fetch", { url: seller.url }, seller.goods]],
    ["`check_payment`", QUICK, ["check_payment", { payment_id: paymentId }, "confirmed"]],
    ["`history`", QUICK, ["history", {}, "payments"]],
    ["`discover`", QUICK, ["discover", { query: "report" }, "payable"]],
    ["`issue_subcard`", SLOW, ["issue_subcard", subcard, "card_url"]],
    ["`revoke_subcard`", SLOW, ["revoke_subcard", { card_id: childId }, "revoked"]],
  ];
  const bridge = await startBridge(wallet, token);
  for (const [name, count, call] of tools) {
    const connection = await openConnection(toolCall({ mcpUrl: wallet.mcpUrl, token }, ...call));
    times.set(`${name} by HTTP`, await medianMs(count, connection.timeCall));
    times.set(`${name} by stdio`, await medianMs(count, () => bridge.timeCall(call)));
    connection.close();
  }
  await bridge.stop();

  const terms = '{"pay":{"lifetime":{"amount":"1"}}}';
  const commands = [
    ["status"],
    ["card list"],
    ["card show", id],
    ["card freeze", id],
    ["card unfreeze", id],
    ["card reveal", id],
    ["card issue", "--name", "Bench", "--terms", terms],
    ["approvals"],
    ["ledger", "--limit", "50"],
    ["allowance"],
    ["network list"],
    ["doctor"],
  ];
  for (const [command, ...rest] of commands) {
    const run = () => wallet.run([...command.split(" "), ...rest], PASSPHRASE);
    times.set(`\`purser ${command}\``, await medianMs(SLOW, run));
  }

  const socket = openSocket(wallet.home);
  const queries = {
    status: "status",
    cards: "cards",
    "one card": { card: { card: id } },
    approvals: "approvals",
    "a card's payments": { history: { search: { query: { card: id }, limit: 50 } } },
    "one payment": { payment: { payment_id: paymentId, offset: 0 } },
  };
  for (const [name, command] of Object.entries(queries)) {
    times.set(`Window: ${name}`, await medianMs(SLOW, () => socket.run(command)));
  }
  socket.close();
  return times;
}
