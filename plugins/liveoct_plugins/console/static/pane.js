// One canvas with a box in it. What stands around the box is drawn only when it changes.

export const INK = "#eef2f7";
export const SOFT = "#9dabbd";
export const ACCENT = "#5cc8ff";
export const CARD = "#0f141b";

// Width over height. Without millimetres on both axes there are no true proportions, so it is kept readable.
export function aspectOf(x, y) {
  if (x.unit === "mm" && y.unit === "mm") return (x.size * x.step) / (y.size * y.step);
  return Math.min(Math.max(x.size / y.size, 1), 4);
}

export const roundUp = (rough) => {
  const decade = 10 ** Math.floor(Math.log10(rough));
  return decade * ([1, 2, 5].find((factor) => factor * decade >= rough) ?? 10);
};

// Round values from `low` to `high`, each with its share of the way.
export function ticks(low, high, wanted) {
  const spacing = roundUp((high - low) / Math.max(wanted, 4));
  const first = Math.ceil(low / spacing - 1e-9);
  const values = Array.from({ length: Math.floor(high / spacing + 1e-9) - first + 1 }, (_, n) => (first + n) * spacing);
  return values.map((value) => [String(+value.toPrecision(6)), (value - low) / (high - low)]);
}

export const endsOf = ({ origin, step, size }) => [origin - step / 2, origin + (size - 0.5) * step];

export class Pane {
  #key;
  #size = [0, 0];

  constructor(canvas, onResize) {
    Object.assign(this, { canvas, context: canvas.getContext("2d", { alpha: false }), width: 0, height: 0 });
    new ResizeObserver(([{ contentRect }]) => {
      [this.#size, this.#key] = [[contentRect.width, contentRect.height], undefined];
      onResize();
    }).observe(canvas);
  }

  // Margins are in ems. Without an aspect, the box takes all the room. False if the canvas is out of sight.
  frame(key, aspect, { left, right, top, bottom }, drawAround) {
    const [width, height] = this.#size;
    if (!(width >= 1 && height >= 1)) return false;
    key = JSON.stringify([key, aspect, devicePixelRatio]);
    if (key === this.#key) return true;
    this.#key = key;
    const { canvas, context } = this;
    const style = getComputedStyle(canvas);
    const em = (this.em = parseFloat(style.fontSize));
    this.family = style.fontFamily;
    Object.assign(canvas, { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) });
    const room = [width - (left + right) * em, height - (top + bottom) * em].map((size) => Math.max(size, 1));
    const fitted = aspect ? Math.min(room[1], room[0] / aspect) : room[1];
    [this.width, this.height] = [aspect ? fitted * aspect : room[0], fitted].map((size) => Math.max(Math.round(size), 1));
    this.left = Math.round(left * em + (room[0] - this.width) / 2);
    this.top = Math.round(top * em + (room[1] - this.height) / 2);
    canvas.dataset.box = [this.left, this.top, this.width, this.height];
    this.fill(CARD, 0, 0, canvas.width, canvas.height);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(this.left, this.top);
    drawAround();
    return true;
  }

  inBox(draw) {
    const { context } = this;
    context.save();
    context.beginPath();
    context.rect(0, 0, this.width, this.height);
    context.clip();
    draw(context);
    context.restore();
  }

  // A pointer's place as shares of the box, which pass 0 and 1 outside it.
  sharesOf({ clientX, clientY }) {
    const { x, y } = this.canvas.getBoundingClientRect();
    return [(clientX - x - this.left) / this.width, (clientY - y - this.top) / this.height];
  }

  axes([xLow, xHigh], [yTop, yBottom], xName, yName) {
    const { width, height, em } = this;
    for (const [label, share] of ticks(xLow, xHigh, width / em / 5)) {
      this.text(label, share * width, height + 1.05 * em, "center");
      this.fill(SOFT, Math.round(share * width), height, 1, 0.3 * em);
    }
    for (const [label, share] of ticks(Math.min(yTop, yBottom), Math.max(yTop, yBottom), height / em / 3)) {
      const y = (yTop < yBottom ? share : 1 - share) * height;
      this.text(label, -0.55 * em, y, "right");
      this.fill(SOFT, -0.3 * em, Math.round(y), 0.3 * em, 1);
    }
    if (xName) this.text(xName, width / 2, height + 2.2 * em, "center");
    if (!yName) return;
    this.context.save();
    this.context.rotate(-Math.PI / 2);
    this.text(yName, -height / 2, -3 * em, "center");
    this.context.restore();
  }

  // In the lower right corner, for a box that is so many millimetres wide.
  scaleBar(widthMm) {
    const lengthMm = roundUp(widthMm / 10);
    const [length, right, y] = [(lengthMm / widthMm) * this.width, this.width - this.em, this.height - 0.9 * this.em];
    this.fill("#000", right - length - 1, y - 1, length + 2, 0.22 * this.em + 2);
    this.fill(INK, right - length, y, length, 0.22 * this.em);
    this.label(`${+lengthMm.toPrecision(1)} mm`, right, y - 0.75 * this.em, "right");
  }

  // Points are [x, y]. The line breaks at each null.
  line(points, strokeStyle, lineWidth) {
    const { context } = this;
    context.beginPath();
    points.forEach((point, index) => point && context[points[index - 1] ? "lineTo" : "moveTo"](...point));
    Object.assign(context, { strokeStyle, lineWidth, lineJoin: "bevel" }).stroke();
  }

  fill(fillStyle, ...box) {
    Object.assign(this.context, { fillStyle }).fillRect(...box);
  }

  text(text, x, y, textAlign, fillStyle = SOFT, ems = 0.9, maxWidth = undefined) {
    const font = `${ems > 0.9 ? 600 : 400} ${ems * this.em}px ${this.family}`;
    Object.assign(this.context, { textAlign, fillStyle, font, textBaseline: "middle" }).fillText(text, x, y, maxWidth);
  }

  // Readable on any picture.
  label(text, x, y, textAlign, fillStyle = INK, ems = 1) {
    this.text("", x, y, textAlign, fillStyle, ems);
    Object.assign(this.context, { strokeStyle: "#000", lineWidth: 3, lineJoin: "round" }).strokeText(text, x, y);
    this.context.fillText(text, x, y);
  }

  stamp(word) {
    this.fill("rgb(7 9 13 / 62%)", 0, 0, this.width, this.height);
    this.label(word, this.width / 2, this.height / 2, "center", "#ff5252", 2.6);
  }
}
