// Reads QR codes as a phone would: from the picture alone.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import jsQR from "jsqr";

export async function scanWindow(session, title) {
  const [picture, pixels] = ["code.png", "code.rgba"].map((name) => join(session.home, name));
  await session.run("import", "-window", await session.window(title), picture);
  await session.run("convert", picture, "-depth", "8", pixels);
  const size = await session.run("identify", "-format", "%w %h", picture);
  const [width, height] = size.split(" ").map(Number);
  return jsQR(new Uint8ClampedArray(readFileSync(pixels)), width, height)?.data;
}

/**
 * Reads a QR code that is printed in half blocks.
 * @param {string} printed
 */
export function scanTerminal(printed) {
  const PIXELS_PER_MODULE = 4;
  const lines = printed.split("\n").filter((line) => /^[ ▀▄█]+$/.test(line));
  const half = (line, inked) => [...line].map((block) => (inked.includes(block) ? 0 : 255));
  const enlarge = (items) => items.flatMap((item) => Array(PIXELS_PER_MODULE).fill(item));
  const rows = enlarge(lines.flatMap((line) => [half(line, "▀█"), half(line, "▄█")]).map(enlarge));
  const pixels = rows.flat().flatMap((grey) => [grey, grey, grey, 255]);
  return jsQR(new Uint8ClampedArray(pixels), rows[0].length, rows.length)?.data;
}
