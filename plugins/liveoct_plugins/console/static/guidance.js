// Why places are blank, and the distance gauge. All of it is black and white, since every hue means some tissue.

import { element, reveal, set, write } from "./dom.js";

const HOLD_MS = 700; // advice stays this long, so that a sweep across a vessel doesn't make it flicker
const BAND_EMS = 0.6;
const WORD_EMS = 1.5;
let advised = { text: "", at: -Infinity };

export function showGuidance({ advice, gauge }, stale, frozen) {
  if (advice || stale || frozen || performance.now() - advised.at > HOLD_MS) {
    advised = { text: stale ? "" : advice, at: performance.now() };
  }
  write("advice", advised.text);
  reveal("advice", Boolean(advised.text));
  reveal("gauge", Boolean(gauge));
  if (!gauge) return;
  const known = !stale && gauge.share != null;
  write("distance", known ? gauge.text : "–");
  reveal("needle", known);
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  set(element("needle").style, "top", percent(gauge.share ?? 0));
  set(element("too-close").style, "height", percent(gauge.close));
  set(element("too-far").style, "top", percent(gauge.far));
}

// A striped band along the bottom of each run of lines, with its sides drawn up through the image, and a word.
export function drawBlanks(pane, blanks, lines) {
  const { context, em, width, height } = pane;
  const top = height - BAND_EMS * em;
  for (const [first, stop, text] of blanks) {
    const [left, right] = [first, stop].map((line) => (line / lines) * width);
    context.save();
    context.beginPath();
    context.rect(left, top, right - left, height - top);
    context.clip();
    pane.fill("#000", left, top, right - left, height - top);
    const stripes = [];
    for (let x = left - (left % em); x < right + em; x += em) stripes.push([x, top - 2], [x - em, height + 2], null);
    pane.line(stripes, "#fff", 0.3 * em);
    context.restore();
    if (right - left < em) continue;
    context.setLineDash([0.3 * em, 0.3 * em]);
    pane.line([[left, 0], [left, top], null, [right, 0], [right, top]], "rgb(255 255 255 / 70%)", 1);
    context.setLineDash([]);
    const word = text.split(":")[0];
    const ems = Math.min(WORD_EMS, (right - left + em) / (0.62 * em * word.length));
    if (ems >= 0.7) pane.label(word, (left + right) / 2, top - 2.4 * em, "center", "#fff", ems);
  }
}
