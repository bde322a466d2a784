// Renders every icon from the SVG files beside it. Needs rsvg-convert and ImageMagick.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
const png = (svg, size) => execFileSync("rsvg-convert", ["-w", size, "-h", size], { input: svg });

const icon = readFileSync("icon.svg");
for (const size of [32, 128, 256]) writeFileSync(`${size}x${size}.png`, png(icon, size));
writeFileSync("icon.png", png(icon, 512));
execFileSync("convert", ["icon.png", "-define", "icon:auto-resize=64,48,32,16", "icon.ico"]);

function icnsChunk(type, data) {
  const header = Buffer.alloc(8, type);
  header.writeUInt32BE(data.length + header.length, 4);
  return Buffer.concat([header, data]);
}
const icnsSizes = Object.entries({ ic11: 32, ic12: 64, ic07: 128, ic08: 256, ic09: 512 });
const images = icnsSizes.map(([type, size]) => icnsChunk(type, png(icon, size)));
writeFileSync("icon.icns", icnsChunk("icns", Buffer.concat(images)));

for (const name of ["tray", "tray-waiting"]) {
  const svg = readFileSync(`${name}.svg`, "utf8");
  writeFileSync(`${name}.png`, png(svg, 64));
  // macOS tints a template by its alpha alone, so the tile has to go.
  writeFileSync(`${name}-template.png`, png(svg.replace(/<rect[^>]*>/, ""), 44));
}
