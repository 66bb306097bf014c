// A B-scan at true proportions, with its overlay, its surface and the tools that lie on it.

import { drawBlanks } from "./guidance.js";
import { drawLegend, legendEms } from "./legend.js";
import { ACCENT, INK, Pane, aspectOf, endsOf } from "./pane.js";
import { Bitmap } from "./pixels.js";
import { look } from "./state.js";

export class BScanPane extends Pane {
  #bitmap = new Bitmap();
  size = null; // lines and depths in the box

  // With no image, the overlay is an array that has no place on one, and is drawn by itself.
  draw({ image, overlay, fade }, surface, surfaceColour, { bare, tools, stamp, blanks }) {
    const base = image ?? overlay;
    const rows = Math.max(Math.round(base.rows * (image ? look.depth : 1)), 1);
    const [x, y] = [base.x, { ...base.y, size: (base.y.size * rows) / base.rows }];
    const scale = (overlay ?? image).scale;
    const margins = { left: 3.8, right: legendEms(scale), top: 0.5, bottom: 2.9 };
    const visible = this.frame([x, y, scale], aspectOf(x, y), margins, () => {
      const names = image ? [`position (${x.unit})`, `${y.unit === "mm" ? "depth in air" : "depth"} (${y.unit})`] : [];
      this.axes(endsOf(x), endsOf(y), ...names);
      drawLegend(this, scale);
    });
    if (!visible) return;
    this.size = [x.size, y.size];
    this.inBox((context) => {
      context.imageSmoothingEnabled = Boolean(image);
      const layers = image && !bare ? [overlay, fade] : [];
      context.drawImage(this.#bitmap.render(base, rows, ...layers), 0, 0, this.width, this.height);
      if (image && !bare) this.#drawSurface(surface, surfaceColour);
      if (blanks && !bare) drawBlanks(this, blanks, x.size);
      if (tools) this.#drawTools(tools);
      if (x.unit === "mm") this.scaleBar(x.size * x.step);
      if (stamp) this.stamp(stamp);
    });
  }

  #at(line, depth) {
    return [(line / this.size[0]) * this.width, (depth / this.size[1]) * this.height];
  }

  #drawSurface(surface, colour) {
    const pitch = this.size[0] / surface.length;
    const points = surface.map((depth, index) => (depth < 0 ? null : this.#at((index + 0.5) * pitch, depth + 0.5)));
    this.line(points, colour, Math.max(this.width / 450, 1));
  }

  #drawTools({ line, caliper, caliperText, region }) {
    const { context, em } = this;
    if (line != null) {
      const x = Math.round(this.#at(line + 0.5, 0)[0]);
      this.fill("rgb(255 255 255 / 55%)", x, 0, 1, this.height);
      context.fillStyle = INK;
      context.fill(new Path2D(`M${x + 0.5} ${0.7 * em}l${0.5 * em} ${-0.7 * em}h${-em}z`));
    }
    if (region) {
      const [[left, top], [right, bottom]] = [this.#at(...region.slice(0, 2)), this.#at(...region.slice(2))];
      this.#outlined([[left, top], [right, top], [right, bottom], [left, bottom], [left, top]], ACCENT);
    }
    if (caliper) {
      const [one, other] = [this.#at(...caliper.slice(0, 2)), this.#at(...caliper.slice(2))];
      const angle = Math.atan2(other[1] - one[1], other[0] - one[0]);
      const [dx, dy] = [0.4 * em * Math.sin(angle), -0.4 * em * Math.cos(angle)];
      const bar = ([x, y]) => [null, [x - dx, y - dy], [x + dx, y + dy]];
      this.#outlined([one, other, ...bar(one), ...bar(other)], INK);
      const [x, y] = [(one[0] + other[0]) / 2, (one[1] + other[1]) / 2];
      const onLeft = x > this.width - 7 * em;
      this.label(caliperText ?? "", x + (onLeft ? -0.7 : 0.7) * em, y - 0.6 * em, onLeft ? "right" : "left");
    }
  }

  #outlined(points, colour) {
    this.line(points, "#000", 4);
    this.line(points, colour, 2);
  }
}
