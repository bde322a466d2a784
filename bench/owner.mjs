// The owner's socket, which carries the same commands that the window sends.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";

/** @param {string} home */
export function openSocket(home) {
  const socket = connect(readFileSync(join(home, "run", "control"), "utf8"));
  const lines = createInterface(socket);
  return {
    close: () => socket.destroy(),
    /**
     * @param {object | string} command
     * @param {string} [passphrase]
     * @returns {Promise<any>}
     */
    async run(command, passphrase) {
      socket.write(`${JSON.stringify({ run: { command, passphrase } })}\n`);
      const [line] = await once(lines, "line");
      const reply = JSON.parse(line);
      if (!("Ok" in reply)) throw new Error(line);
      return reply.Ok;
    },
  };
}
