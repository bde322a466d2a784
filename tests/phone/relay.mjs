// A WalletConnect relay on loopback: mailboxes by topic, acknowledged per client key.
import assert from "node:assert/strict";
import { createPublicKey, verify } from "node:crypto";
import { once } from "node:events";
import { WebSocketServer } from "ws";

export const PROJECT_ID = "0123456789abcdef0123456789abcdef";
export const TAG = { extend: 1106, request: 1108, answer: 1109 };

const BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const PING_MS = 10_000;

/** The client that a token names, if its own key signed it for this relay. */
function authenticate(token, audience) {
  const [header, claims, signature] = token.split(".");
  const { iss, aud, exp } = JSON.parse(Buffer.from(claims, "base64url").toString());
  const digits = [...iss.replace("did:key:z", "")];
  const number = digits.reduce((sum, digit) => sum * 58n + BigInt(BASE58.indexOf(digit)), 0n);
  const x = Buffer.from(number.toString(16).replace(/^ed01/, ""), "hex").toString("base64url");
  const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
  const signed = Buffer.from(`${header}.${claims}`);
  assert.ok(verify(null, signed, key, Buffer.from(signature, "base64url")));
  assert.ok(aud === audience && exp > Date.now() / 1000);
  return iss;
}

export class Relay {
  url = "";
  /** Every message, as `{ topic, message, tag, from, acknowledged }`. */
  mail = [];
  /** How many connections Purser has asked for. */
  visits = 0;
  /** Turns Purser away while it is set. The phone is still served. */
  #isDown = false;
  /** Set to hang up on Purser's next message, after taking it and before confirming it. */
  dropsNextConfirmation = false;
  #clients = new Set();
  #pushes = 0;

  static async start(scope) {
    const relay = new Relay();
    const server = new WebSocketServer({
      host: "127.0.0.1",
      port: 0,
      verifyClient: ({ req }, done) => done(...relay.#admit(req)),
    });
    await once(server, "listening");
    relay.url = `ws://127.0.0.1:${/** @type {any} */ (server.address()).port}`;
    server.on("connection", (socket, request) => relay.#serve(socket, request));
    const pings = setInterval(() => {
      for (const { socket } of relay.#clients) socket.ping();
    }, PING_MS);
    scope.after(() => {
      clearInterval(pings);
      for (const socket of server.clients) socket.terminate();
      server.close();
    });
    return relay;
  }

  /** Purser's open connections. */
  get desktops() {
    return [...this.#clients].filter((client) => client.isDesktop);
  }

  /** @param {boolean} isDown */
  setDown(isDown) {
    this.#isDown = isDown;
    if (isDown) for (const { socket } of this.desktops) socket.terminate();
  }

  /** Forgets Purser's connections, and neither reads nor closes them. */
  silence() {
    for (const client of this.desktops) {
      client.socket.pause();
      this.#clients.delete(client);
    }
  }

  /** Pushes to Purser, whoever wrote the message and whether or not it was acknowledged. */
  replay(letters) {
    for (const client of this.desktops) for (const letter of letters) this.#push(client, letter);
  }

  #admit(request) {
    request.isDesktop = request.headers["user-agent"]?.startsWith("purser/");
    if (request.isDesktop) this.visits++;
    if (request.isDesktop && this.#isDown) return [false, 503];
    const query = new URL(request.url, this.url).searchParams;
    try {
      assert.equal(query.get("projectId"), PROJECT_ID);
      request.clientId = authenticate(query.get("auth"), this.url);
      return [true];
    } catch {
      return [false, 401];
    }
  }

  #serve(socket, { clientId, isDesktop }) {
    const client = { socket, id: clientId, isDesktop, topics: new Set(), pushed: new Map() };
    this.#clients.add(client);
    socket.on("error", () => {}).on("close", () => this.#clients.delete(client));
    socket.on("message", (data) => {
      const { id, method, params } = JSON.parse(data.toString());
      if (!method) return client.pushed.get(String(id))?.acknowledged.add(client.id);
      const result = this.#call(client, method, params);
      if (isDesktop && method === "irn_publish" && this.dropsNextConfirmation) {
        this.dropsNextConfirmation = false;
        return socket.terminate();
      }
      socket.send(JSON.stringify({ id, jsonrpc: "2.0", result }));
    });
  }

  #call(client, method, params) {
    switch (method) {
      case "irn_subscribe":
        return this.#subscribe(client, params.topic);
      case "irn_batchSubscribe":
        return params.topics.map((topic) => this.#subscribe(client, topic));
      case "irn_unsubscribe":
        client.topics.delete(params.topic);
        return true;
      case "irn_publish":
        return this.#publish(client, params);
      case "wc_approveSession": {
        const { pairingTopic, sessionTopic } = params;
        this.#subscribe(client, sessionTopic);
        this.#publish(client, { topic: pairingTopic, message: params.sessionProposalResponse });
        const message = params.sessionSettlementRequest;
        return this.#publish(client, { topic: sessionTopic, message });
      }
      default:
        return false;
    }
  }

  #subscribe(client, topic) {
    client.topics.add(topic);
    const unread = this.mail.filter((it) => it.topic === topic && !it.acknowledged.has(client.id));
    setImmediate(() => {
      for (const letter of unread) this.#push(client, letter);
    });
    return topic;
  }

  #publish(sender, { topic, message, tag = 0 }) {
    const from = sender.isDesktop ? "desktop" : "phone";
    const letter = { topic, message, tag, from, acknowledged: new Set([sender.id]) };
    this.mail.push(letter);
    for (const client of this.#clients) {
      if (client.id !== sender.id && client.topics.has(topic)) this.#push(client, letter);
    }
    return true;
  }

  #push(client, letter) {
    const id = Date.now() * 1000 + (this.#pushes++ % 1000);
    const { topic, message, tag } = letter;
    client.pushed.set(String(id), letter);
    const params = { id: topic, data: { topic, message, tag, publishedAt: Date.now() } };
    client.socket.send(JSON.stringify({ id, jsonrpc: "2.0", method: "irn_subscription", params }));
  }
}
