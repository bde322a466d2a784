// Prints the licences of the crates and contracts that Purser's programs hold. Run it at the root.
import { execFileSync, execSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

const NOTICE_FILE = /^(licen[cs]e|copying|copyright|notice|unlicense)/i;
const RULE = "=".repeat(78);

const output = (program, ...args) =>
  execFileSync(program, args, { encoding: "utf8", maxBuffer: 2 ** 28 });

/** What a workspace's programs link on `platform`, without its tests' and build scripts' crates. */
function crates(manifest, platform) {
  const flags = ["--manifest-path", manifest, "--filter-platform", platform];
  const graph = JSON.parse(output("cargo", "metadata", "--locked", "--format-version=1", ...flags));
  const nodes = new Map(graph.resolve.nodes.map((node) => [node.id, node]));
  const linked = new Set(graph.workspace_members);
  for (const id of linked) {
    for (const { pkg, dep_kinds: kinds } of nodes.get(id).deps) {
      if (kinds.some(({ kind }) => kind === null)) linked.add(pkg);
    }
  }
  return graph.packages
    .filter(({ id, source }) => source && linked.has(id))
    .map((crate) => ({ ...crate, folder: dirname(crate.manifest_path) }));
}

/** The packages whose bytecode the sandbox embeds, installed into `folder`. */
function contracts(folder) {
  cpSync("crates/sandbox/contracts", folder, { recursive: true });
  execSync("npm ci --ignore-scripts --prefer-offline --no-audit --no-fund", { cwd: folder });
  const manifest = (path) => JSON.parse(readFileSync(join(path, "package.json"), "utf8"));
  return Object.keys(manifest(folder).dependencies).map((name) => {
    const installed = join(folder, "node_modules", name);
    return { ...manifest(installed), folder: installed };
  });
}

const scratch = mkdtempSync(join(tmpdir(), "purser-licences-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
const host = output("rustc", "--print", "host-tuple").trim();
const packages = [
  ...contracts(scratch),
  ...crates("Cargo.toml", host),
  ...crates("ui/Cargo.toml", "wasm32-unknown-unknown"),
];

const [list, holdersOfText] = [new Set(), new Map()];
for (const { name, version, license, authors = [], folder } of packages) {
  const files = readdirSync(folder, { withFileTypes: true }).filter(
    (file) => file.isFile() && NOTICE_FILE.test(file.name),
  );
  if (!license && files.length === 0) throw new Error(`${name} ${version} names no licence`);
  const credit = files.length === 0 && authors.length > 0 ? `, by ${authors.join(", ")}` : "";
  list.add(`${name} ${version}: ${license ?? "see its text below"}${credit}`);
  for (const file of files) {
    const text = readFileSync(join(folder, file.name), "utf8").replaceAll("\r", "").trim();
    holdersOfText.set(text, (holdersOfText.get(text) ?? new Set()).add(name));
  }
}

console.log(`Purser holds these packages. Their licence texts follow.\n\n${[...list].join("\n")}`);
for (const [text, holders] of holdersOfText) {
  console.log(`\n${RULE}\n${[...holders].join(", ")}\n${RULE}\n\n${text}`);
}
