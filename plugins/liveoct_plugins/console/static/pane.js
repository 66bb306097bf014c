// One canvas: an image at true proportions, with its axes, title and colour bar.

import { gradient } from "./palette.js";

const MARGIN = { left: 58, right: 74, top: 40, bottom: 46 };
const INK = "#a5b0c0";

// Width over height. Without millimetres on both axes there are no true proportions, so pixels are square.
export function aspectOf({ x, y }) {
  if (x.unit === "mm" && y.unit === "mm") return (x.size * x.step) / (y.size * y.step);
  return Math.min(Math.max(x.size / y.size, 1), 4);
}

export const fittedHeight = (width, height, aspect) =>
  Math.max(Math.min(height - MARGIN.top - MARGIN.bottom, (width - MARGIN.left - MARGIN.right) / aspect), 1);

export class Pane {
  // Clears the canvas, and draws the frame for a layer with these axes.
  constructor(canvas, layer, title, [xName, yName]) {
    const { clientWidth, clientHeight } = canvas;
    const [width, height] = [clientWidth, clientHeight].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = (this.context = canvas.getContext("2d"));
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    this.height = fittedHeight(clientWidth, clientHeight, aspectOf(layer));
    this.width = this.height * aspectOf(layer);
    this.left = (clientWidth + MARGIN.left - MARGIN.right - this.width) / 2;
    this.top = (clientHeight + MARGIN.top - MARGIN.bottom - this.height) / 2;
    canvas.dataset.box = [this.left, this.top, this.width, this.height];
    context.translate(this.left, this.top);
    context.fillStyle = "#1b212c";
    context.fillRect(0, 0, this.width, this.height);
    context.font = "600 17px system-ui, sans-serif";
    this.text(title, 0, -18, "left", "#e8ecf2", clientWidth - this.left - 8);
    context.font = "13px system-ui, sans-serif";
    for (const [label, share] of ticks(layer.x, this.width / 70)) {
      this.text(label, share * this.width, this.height + 14, "center");
      context.fillRect(share * this.width, this.height, 1, 4);
    }
    for (const [label, share] of ticks(layer.y, this.height / 50)) {
      this.text(label, -8, share * this.height, "right");
      context.fillRect(-4, share * this.height, 4, 1);
    }
    this.text(`${xName} (${layer.x.unit})`, this.width / 2, this.height + 33, "center");
    context.save();
    context.rotate(-Math.PI / 2);
    this.text(`${yName} (${layer.y.unit})`, -this.height / 2, -45, "center");
    context.restore();
  }

  image(canvas, smooth) {
    this.context.imageSmoothingEnabled = smooth;
    this.context.drawImage(canvas, 0, 0, this.width, this.height);
  }

  // A row for each column, as a share of the height. The line breaks where a row is negative.
  line(rows, colour) {
    const context = this.context;
    context.beginPath();
    rows.forEach((row, index) => {
      const step = rows[index - 1] >= 0 ? "lineTo" : "moveTo";
      if (row >= 0) context[step](((index + 0.5) / rows.length) * this.width, row * this.height);
    });
    Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 });
    context.stroke();
  }

  colourBar({ low, high, unit }, colours) {
    const left = this.width + 12;
    this.context.fillStyle = gradient(this.context, colours, 0, this.height, 0, 22);
    this.context.fillRect(left, 22, 12, this.height - 22);
    this.text(unit, left, 7, "left");
    for (const [label, share] of ticks({ origin: low, step: high - low, size: 1 }, this.height / 60, 0)) {
      this.text(label, left + 18, this.height - share * (this.height - 22), "left");
    }
  }

  text(text, x, y, textAlign, fillStyle = INK, maxWidth = undefined) {
    Object.assign(this.context, { textAlign, fillStyle, textBaseline: "middle" });
    this.context.fillText(text, x, y, maxWidth);
  }
}

// Round values along an axis, each with its place as a share of the length.
function ticks({ origin, step, size }, wanted, centre = 0.5) {
  const rough = (size * step) / Math.max(wanted, 2);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const spacing = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  const result = [];
  for (let count = Math.ceil(origin / spacing); count * spacing <= origin + (size - centre) * step; count++) {
    result.push([String(+(count * spacing).toPrecision(6)), ((count * spacing - origin) / step + centre) / size]);
  }
  return result;
}
