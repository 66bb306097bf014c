// From a layer's codes to pixels. Code 0 is unknown, and stays transparent.

const tables = new Map();

export const coloursOf = (layer, picture) => (layer.unit === "dB" ? ["#000000", "#ffffff"] : picture.colours);

export function gradient(context, colours, ...line) {
  const result = context.createLinearGradient(...line);
  colours.forEach((colour, index) => result.addColorStop(index / (colours.length - 1), colour));
  return result;
}

export function render(layer, colours, canvas) {
  const image = new ImageData(layer.columns, layer.rows);
  const pixels = new Uint32Array(image.data.buffer);
  const table = tableOf(colours);
  for (let index = 0; index < pixels.length; index++) pixels[index] = table[layer.codes[index]];
  if (canvas.width !== layer.columns || canvas.height !== layer.rows) {
    Object.assign(canvas, { width: layer.columns, height: layer.rows });
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function tableOf(colours) {
  const key = colours.join();
  if (!tables.has(key)) {
    const context = new OffscreenCanvas(256, 1).getContext("2d");
    context.fillStyle = gradient(context, colours, 1.5, 0, 255.5, 0);
    context.fillRect(1, 0, 255, 1);
    tables.set(key, new Uint32Array(context.getImageData(0, 0, 256, 1).data.buffer));
  }
  return tables.get(key);
}
