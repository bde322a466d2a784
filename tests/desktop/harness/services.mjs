// The desktop's keychain, notification server and tray, each as the app meets it on the bus.
// @ts-nocheck: the benchmark, which is type-checked, borrows this
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stop } from "../../support/process.mjs";
import { until } from "../../support/wait.mjs";
import { beside } from "./session.mjs";

// The system's own, which has the GObject bindings.
const PYTHON = "/usr/bin/python3";
const SECRETS = "org.freedesktop.secrets";
const PASSWORD = "login password";
const LOGIN_KEYRING = "/org/freedesktop/secrets/collection/login";

export class Keychain {
  static async start(session) {
    const keychain = Object.assign(new Keychain(), { session });
    await keychain.logIn();
    return keychain;
  }

  /** Starts the daemon with the password, as logging in does. */
  async logIn() {
    const args = ["--unlock", "--components=secrets", "--foreground"];
    this.daemon = this.session.launch("gnome-keyring-daemon", args).child;
    this.daemon.stdin.end(PASSWORD);
    const locked = [
      "get-property",
      SECRETS,
      LOGIN_KEYRING,
      "org.freedesktop.Secret.Collection",
      "Locked",
    ];
    await until("an unlocked keyring", async () => (await this.session.bus(...locked)) === false);
  }

  async stop() {
    await stop(this.daemon);
  }

  async lock() {
    const service = [SECRETS, "/org/freedesktop/secrets", "org.freedesktop.Secret.Service"];
    await this.session.bus("call", ...service, "Lock", "ao", "1", LOGIN_KEYRING);
  }

  async unlock() {
    await this.session.run(PYTHON, beside("unlock-keyring.py"), LOGIN_KEYRING, PASSWORD);
  }

  /** Every stored secret, read by a process other than the app. */
  async secrets() {
    const items = [
      "get-property",
      SECRETS,
      LOGIN_KEYRING,
      "org.freedesktop.Secret.Collection",
      "Items",
    ];
    const read = async (item) => {
      const attributes = await this.session.bus(
        "get-property",
        SECRETS,
        item,
        "org.freedesktop.Secret.Item",
        "Attributes",
      );
      return this.session.run("secret-tool", "lookup", ...Object.entries(attributes).flat());
    };
    return (await Promise.all((await this.session.bus(...items)).map(read))).sort();
  }
}

export class Notifications {
  static async start(session) {
    // dunst offers a notification's buttons to a menu program; grep picks the wanted one.
    const choice = join(session.home, "notification-choice");
    const config = join(session.home, "dunstrc");
    writeFileSync(
      config,
      `[global]\nmarkup = full\nwidth = 420\ndmenu = grep -F -m1 -f ${choice}\n`,
    );
    const daemon = session.launch("stdbuf", ["-oL", "dunst", "-print", "-config", config]);
    await session.serviceAppears("org.freedesktop.Notifications");
    return Object.assign(new Notifications(), { session, daemon, choice });
  }

  async showing(count) {
    const displayed = async () => Number(await this.session.run("dunstctl", "count", "displayed"));
    await until(`${count} notifications`, async () => (await displayed()) === count);
  }

  /** Waits until the newest notification matches and is the only one, and gives all its fields. */
  async newest(pattern) {
    const last = () => this.daemon.printed.stdout.split(/^\{$/m).at(-1);
    await until(`a notification like ${pattern}`, () => pattern.test(last()));
    await this.showing(1);
    return last();
  }

  async press(label) {
    writeFileSync(this.choice, `#${label} (\n`);
    await this.session.run("dunstctl", "context");
  }
}

export class Tray {
  static async start(session) {
    const host = session.launch(PYTHON, [beside("tray-host.py")]);
    await session.serviceAppears("org.kde.StatusNotifierWatcher");
    return Object.assign(new Tray(), { session, host });
  }

  get #owner() {
    return this.host.printed.stdout.trim().split("\n").at(-1);
  }

  #menu(...call) {
    return this.session.bus("call", this.#owner, "/MenuBar", "com.canonical.dbusmenu", ...call);
  }

  async icon() {
    const item = [this.#owner, "/StatusNotifierItem", "org.kde.StatusNotifierItem"];
    return JSON.stringify(await this.session.bus("get-property", ...item, "IconPixmap"));
  }

  /** Every item from top to bottom. An item in a submenu is labelled `submenu > item`. */
  async items() {
    const flatten = ([id, { label, enabled }, children], path) => {
      const own = label ? [...path, label.data] : path;
      const item = label ? [{ id, label: own.join(" > "), enabled: enabled?.data ?? true }] : [];
      return item.concat(children.flatMap((child) => flatten(child.data, own)));
    };
    return flatten((await this.#menu("GetLayout", "iias", "0", "-1", "0"))[1], []);
  }

  async #enabled(pattern) {
    return (await this.items()).find(({ label, enabled }) => enabled && pattern.test(label));
  }

  /** Waits for an enabled item that matches. */
  offers(pattern) {
    return until(`the tray item ${pattern}`, () => this.#enabled(pattern));
  }

  /** Fails if there is no such item, or a redraw has made its id stale. */
  async clickNow(pattern) {
    const { id } = await this.#enabled(pattern);
    await this.#menu("Event", "isvu", String(id), "clicked", "i", "0", "0");
  }

  click(pattern) {
    return until(`a click on ${pattern}`, () => this.clickNow(pattern).then(() => true));
  }
}
