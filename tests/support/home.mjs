// A home folder of the test's own, where agents' hosts keep their files.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { temporaryFolder } from "./process.mjs";
import { Cli, PASSPHRASE } from "./wallet.mjs";

const APPS = process.platform === "darwin" ? "Library/Application Support" : ".config";

/** Each host's file, and the key that holds its servers. */
export const HOSTS = {
  "claude-code": [".claude.json", "mcpServers"],
  "claude-desktop": [`${APPS}/Claude/claude_desktop_config.json`, "mcpServers"],
  cursor: [".cursor/mcp.json", "mcpServers"],
  vscode: [`${APPS}/Code/User/mcp.json`, "servers"],
  codex: [".codex/config.toml", "mcp_servers"],
  gemini: [".gemini/settings.json", "mcpServers"],
  windsurf: [".codeium/windsurf/mcp_config.json", "mcpServers"],
  goose: [".config/goose/config.yaml", "extensions"],
  zed: [".config/zed/settings.json", "context_servers"],
  opencode: [".config/opencode/opencode.json", "mcp"],
};

export class Home extends Cli {
  folder = temporaryFolder();

  constructor(wallet) {
    super(wallet.home);
    const unset = { XDG_CONFIG_HOME: "", CLAUDE_CONFIG_DIR: "", CODEX_HOME: "" };
    Object.assign(this.env, unset, { HOME: this.folder });
  }

  /** Of a host's file, or of any other by its place in the folder. */
  path(name) {
    return join(this.folder, HOSTS[name]?.[0] ?? name);
  }

  read(name) {
    return readFileSync(this.path(name), "utf8");
  }

  write(name, content) {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), content);
  }

  connect(host, card, ...flags) {
    return this.run(["connect", host, "--card", card.card_id, ...flags], PASSPHRASE);
  }

  refusedConnect(host, card, ...flags) {
    return this.refusal(["connect", host, "--card", card.card_id, ...flags], PASSPHRASE);
  }

  undo(host, card) {
    return this.run(["connect", host, "--card", card.card_id, "--undo"]);
  }

  rotate(card) {
    return this.run(["card", "rotate", card.card_id], PASSPHRASE);
  }
}
