// Reown's WalletKit, in a worker of its own because its timers never end. It reaches only the relay.
import { parentPort, workerData } from "node:worker_threads";

// Its telemetry option alone stops neither its start-up event nor its Verify look-ups.
process.env.IS_VITEST = "true";
process.env.DISABLE_GLOBAL_CORE = "true";
globalThis.fetch = async (url) => {
  parentPort.postMessage({ event: "fetch", data: String(url) });
  throw new Error("The phone may reach only the relay");
};
const { Core } = await import("@walletconnect/core");
const { WalletKit } = await import("@reown/walletkit");

const items = new Map();
/** @type {any} */
const storage = {
  getKeys: async () => [...items.keys()],
  getEntries: async () => [...items],
  getItem: async (key) => items.get(key),
  setItem: async (key, value) => void items.set(key, value),
  removeItem: async (key) => void items.delete(key),
};
const core = new Core({ ...workerData, storage, telemetryEnabled: false, logger: "silent" });
const metadata = { name: "WalletKit", description: "", url: "https://phone.invalid", icons: [] };
// Without this it holds each request back until the one before is answered.
const signConfig = { disableRequestQueue: true };
const kit = await WalletKit.init({ core, metadata, signConfig });
kit.engine.signClient.logger.level = "silent";

for (const event of /** @type {const} */ ([
  "session_proposal",
  "session_request",
  "session_delete",
])) {
  kit.on(event, (data) => parentPort.postMessage({ event, data }));
}

const extras = {
  goOffline: () => core.relayer.transportClose(),
  goOnline: () => core.relayer.transportOpen(),
  ping: (session) => kit.engine.signClient.ping(session),
  /** Answers a request again, which WalletKit itself will not do. */
  async answerAgain({ topic, response }) {
    const message = await core.crypto.encode(topic, response);
    await core.relayer.publish(topic, message, { tag: 1109, ttl: 300 });
  },
  /** Settles a session that is `ageMs` old already. */
  async approveAged({ ageMs, ...approval }) {
    const now = Date.now;
    Date.now = () => now() - ageMs;
    return kit.approveSession(approval).finally(() => {
      Date.now = now;
    });
  },
};

parentPort.on("message", async ({ id, method, argument }) => {
  try {
    const result = await (extras[method] ?? kit[method].bind(kit))(argument);
    parentPort.postMessage({ id, result: JSON.parse(JSON.stringify(result ?? null)) });
  } catch (error) {
    parentPort.postMessage({ id, error: String(error?.message ?? error) });
  }
});
