// The en face map as it is seen from the probe, then flipped and turned as the microscope shows the tissue.

import { UNKNOWN_COLOUR } from "./constants.js";
import { drawLegend, legendEms } from "./legend.js";
import { INK, Pane, SOFT, aspectOf } from "./pane.js";
import { Bitmap } from "./pixels.js";
import { look } from "./state.js";

export class MapPane extends Pane {
  #bitmap = new Bitmap();
  #layer;
  #toBox; // from shares of the map's own lines and B-scans

  draw(layer, { previous_rows: previous, slow_axis: slowAxis }, { bscan, line, colour, bare, stamp }) {
    const { x, y, scale } = (this.#layer = layer);
    const sideways = look.turns % 2;
    const isTrue = x.unit === "mm" && y.unit === "mm";
    const unturned = isTrue ? aspectOf(x, y) : 4 / 3;
    const aspect = sideways ? 1 / unturned : unturned;
    const visible = this.frame([x, y, scale], aspect, { left: 0.2, right: legendEms(scale), top: 0.5, bottom: 1.7 }, () => {
      drawLegend(this, scale);
      const size = (axis, name) => (axis.unit === "mm" ? `${+(axis.size * axis.step).toPrecision(3)} mm` : `${axis.size} ${name}`);
      const caption = `${size(x, "lines")} by ${size(y, "B-scans")}${isTrue ? "" : ", not to scale"}`;
      this.text(caption, this.width / 2, this.height + this.em, "center", SOFT);
    });
    if (!visible) return;
    this.#toBox = new DOMMatrix()
      .scale(this.width, this.height)
      .translate(0.5, 0.5)
      .rotate(90 * look.turns)
      .scale(look.flipped ? -1 : 1, slowAxis === "up" ? -1 : 1)
      .translate(-0.5, -0.5);
    this.inBox((context) => {
      if (bare) this.fill(UNKNOWN_COLOUR, 0, 0, this.width, this.height);
      else {
        context.save();
        context.setTransform(context.getTransform().multiply(this.#toBox));
        Object.assign(context, { imageSmoothingEnabled: false }).drawImage(this.#bitmap.render(layer), 0, 0, 1, 1);
        context.restore();
        if (previous) this.#hatch(...previous.map((row) => row / y.size));
        this.#mark((bscan + 0.5) / y.size, (line + 0.5) / x.size, colour);
      }
      if (isTrue) this.scaleBar(sideways ? y.size * y.step : x.size * x.step);
      if (stamp) this.stamp(stamp);
    });
  }

  // The line and the B-scan under a pointer, if it is on the map.
  placeOf(event) {
    const [across, down] = this.sharesOf(event);
    if (!this.#toBox || Math.min(across, down) < 0 || Math.max(across, down) >= 1) return null;
    const { x, y } = this.#toBox.inverse().transformPoint({ x: across * this.width, y: down * this.height });
    const index = (share, { size }) => Math.min(Math.max(Math.floor(share * size), 0), size - 1);
    return { line: index(x, this.#layer.x), bscan: index(y, this.#layer.y) };
  }

  #at(x, y) {
    const point = this.#toBox.transformPoint({ x, y });
    return [point.x, point.y];
  }

  // Stripes leave the colours as they are. Dimming would make old tissue look like another kind.
  #hatch(first, end) {
    const { context, width, height, em } = this;
    const [[x1, y1], [x2, y2]] = [this.#at(0, first), this.#at(1, end)];
    context.save();
    context.beginPath();
    context.rect(x1, y1, x2 - x1, y2 - y1);
    context.clip();
    const stripes = [];
    for (let x = 0; x < width + height; x += 0.8 * em) stripes.push([x, 0], [x - height, height], null);
    this.line(stripes, "rgb(0 0 0 / 45%)", 1);
    context.restore();
  }

  // The arrow points the way that the B-scan runs from left to right, and the dot is its cursor.
  #mark(row, column, colour) {
    const [from, to] = [this.#at(0, row), this.#at(1, row)];
    const length = Math.hypot(to[0] - from[0], to[1] - from[1]);
    const [dx, dy] = [0, 1].map((axis) => (0.6 * this.em * (to[axis] - from[axis])) / length);
    const arrow = [from, to, null, [to[0] - dx - dy, to[1] - dy + dx], to, [to[0] - dx + dy, to[1] - dy - dx]];
    this.line(arrow, "#000", 4);
    this.line(arrow, colour, 2);
    this.context.beginPath();
    this.context.arc(...this.#at(column, row), 0.28 * this.em, 0, 2 * Math.PI);
    Object.assign(this.context, { fillStyle: INK, strokeStyle: "#000", lineWidth: 1 }).fill();
    this.context.stroke();
  }
}
