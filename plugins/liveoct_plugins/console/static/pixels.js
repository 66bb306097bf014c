// From a layer's codes to pixels. Code 0 is unknown, and gets no colour.

import { CLASS_OPACITY, FADE, OPACITY, TINT_BRIGHTNESS, UNKNOWN_COLOUR } from "./constants.js"; // the server writes it

const TINT_WEIGHTS = Uint16Array.from(TINT_BRIGHTNESS, (share) => 256 * share);
const OPAQUE = 0xff000000;
const tables = new Map();

export function gradient(context, colours, ...line) {
  const result = context.createLinearGradient(...line);
  colours.forEach((colour, index) => result.addColorStop(index / (colours.length - 1), colour));
  return result;
}

export const isColour = (scale) => scale.unit === "rgb"; // its values are colours, and have no key

function tableOf(scale) {
  const { colours, classes } = scale;
  const key = `${classes.length} ${colours}`;
  if (!tables.has(key)) {
    const context = new OffscreenCanvas(256, 1).getContext("2d");
    const paint = (fillStyle, code, count) => Object.assign(context, { fillStyle }).fillRect(code, 0, count, 1);
    paint(UNKNOWN_COLOUR, 0, 256);
    if (classes.length || isColour(scale)) colours.forEach((colour, index) => paint(colour, index + 1, 1));
    else paint(gradient(context, colours, 1.5, 0, 255.5, 0), 1, 255);
    tables.set(key, new Uint32Array(context.getImageData(0, 0, 256, 1).data.buffer));
  }
  return tables.get(key);
}

// An image at its own resolution, with its buffers kept from one picture to the next.
export class Bitmap {
  canvas = new OffscreenCanvas(1, 1);
  #context = this.canvas.getContext("2d", { alpha: false });
  #image = new ImageData(1, 1);

  // The first `rows` of `base`, under `overlay`, which fades as `fade` rises.
  render(base, rows = base.rows, overlay = undefined, fade = undefined) {
    if (this.#image.width !== base.columns || this.#image.height !== rows) {
      this.#image = new ImageData(base.columns, rows);
      Object.assign(this.canvas, { width: base.columns, height: rows });
    }
    const pixels = new Uint32Array(this.#image.data.buffer);
    colour(pixels, base.codes, tableOf(base.scale));
    if (overlay) {
      const opacity = overlay.scale.classes.length ? CLASS_OPACITY : OPACITY;
      const covered = pixels.subarray(overlay.top * base.columns, (overlay.top + overlay.rows) * base.columns);
      if (overlay.scale.tints && !fade) tint(covered, overlay.codes, tableOf(overlay.scale));
      else blend(covered, overlay.codes, tableOf(overlay.scale), fade?.codes, weights(opacity, Boolean(fade)));
    }
    this.#context.putImageData(this.#image, 0, 0);
    return this.canvas;
  }
}

// Out of 256, by the uncertainty's code.
const weights = (opacity, fades) => Uint16Array.from(FADE, (share) => 256 * opacity * (fades ? share : 1));

function colour(pixels, codes, table) {
  for (let index = 0; index < pixels.length; index++) pixels[index] = table[codes[index]];
}

// The grey becomes the colour's brightness.
function tint(pixels, codes, table) {
  for (let index = 0; index < pixels.length; index++) {
    if (!codes[index]) continue;
    const over = table[codes[index]];
    const weight = TINT_WEIGHTS[pixels[index] & 0xff];
    const redBlue = Math.imul(over & 0xff00ff, weight) >>> 8;
    const green = ((over & 0xff00) * weight) >>> 8;
    pixels[index] = OPAQUE | (redBlue & 0xff00ff) | (green & 0xff00);
  }
}

function blend(pixels, codes, table, fades, weightOf) {
  for (let index = 0; index < pixels.length; index++) {
    if (!codes[index]) continue;
    const over = table[codes[index]];
    const under = pixels[index];
    const weight = weightOf[fades ? fades[index] : 0];
    const redBlue = (Math.imul(over & 0xff00ff, weight) + Math.imul(under & 0xff00ff, 256 - weight)) >>> 8;
    const green = ((over & 0xff00) * weight + (under & 0xff00) * (256 - weight)) >>> 8;
    pixels[index] = OPAQUE | (redBlue & 0xff00ff) | (green & 0xff00);
  }
}
