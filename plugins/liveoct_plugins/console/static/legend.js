// The key to a pane's colours, at the right of its box.

import { UNKNOWN_COLOUR } from "./constants.js";
import { INK, ticks } from "./pane.js";
import { gradient, isColour } from "./pixels.js";

const MIN_HEIGHT_EMS = 7; // beside a flat picture it stands out above and below
const MAX_NAME_EMS = 7;

const namesEms = ({ classes }) => Math.min(0.62 * Math.max(7, ...classes.map((name) => name.length)), MAX_NAME_EMS);
export const legendEms = (scale) => (scale.classes.length ? 2.4 + namesEms(scale) : 4.8);

export function drawLegend(pane, scale) {
  if (isColour(scale)) return;
  const { em, context } = pane;
  const height = Math.min(Math.max(pane.height, MIN_HEIGHT_EMS * em), pane.height + 2 * pane.top);
  const [left, top] = [pane.width + 0.8 * em, (pane.height - height) / 2];
  if (scale.classes.length) {
    const rows = [...scale.classes.map((name, index) => [name, scale.colours[index]]), ["unknown", UNKNOWN_COLOUR]];
    const pitch = Math.min(1.8 * em, height / rows.length);
    rows.forEach(([name, colour], index) => {
      pane.fill(colour, left, top + index * pitch, 1.1 * em, 0.65 * pitch);
      const ems = Math.min(1, pitch / em);
      pane.text(name, left + 1.5 * em, top + (index + 0.33) * pitch, "left", INK, ems, namesEms(scale) * em);
    });
    return;
  }
  const [barTop, barBottom] = [top + 2 * em, top + height - 0.4 * em];
  pane.text(scale.unit, left, top + 0.6 * em, "left", INK, 1, 4 * em);
  pane.fill(gradient(context, scale.colours, 0, barBottom, 0, barTop), left, barTop, 0.9 * em, barBottom - barTop);
  for (const [label, share] of ticks(scale.low, scale.high, (barBottom - barTop) / em / 2.6)) {
    pane.text(label, left + 1.3 * em, barBottom - share * (barBottom - barTop), "left", INK, 1, 2.7 * em);
  }
}
