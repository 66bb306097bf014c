// The raw spectrum and the A-scan at the cursor line, and the tissue's spectrum under the pointer, on fixed scales.

import { element, reveal, write } from "./dom.js";
import { ACCENT, Pane, endsOf, roundUp } from "./pane.js";
import { heard } from "./state.js";

const MARGINS = { left: 4, right: 0.8, top: 0.6, bottom: 1.7 };
const BELOW_BLACK_DB = 15;
const ABOVE_WHITE_DB = 10;

let drawn;
const paneOf = (id) => new Pane(element(id), () => (drawn = undefined));
const [spectrumPane, ascanPane, depthSpectrumPane] = ["spectrum", "ascan", "depth-spectrum"].map(paneOf);
let counts = [0, 0]; // widens to hold every spectrum so far, and never shrinks

export function showTraces({ stale }) {
  const { picture } = heard;
  const traces = picture?.probe.traces;
  if (!traces || drawn === (stale || picture)) return;
  drawn = stale || picture;
  const { y, scale } = picture.layers.image;
  const { line } = picture.probe;

  const known = traces.spectrum?.filter((count) => count !== null) ?? [];
  const [least, most] = [Math.min(...known, 0), Math.max(...known, 1e-9)];
  const top = Math.min(roundUp(most), traces.full_scale ?? Infinity);
  counts = [Math.min(counts[0], least && -roundUp(-least)), Math.max(counts[1], top)];
  write("spectrum-title", traces.spectrum ? `Spectrum of line ${line}: counts by sample` : "No spectrum for this frame");
  reveal("spectrum", Boolean(traces.spectrum));
  if (traces.spectrum) draw(spectrumPane, stale ? [] : traces.spectrum, [0, traces.samples], counts);

  write("ascan-title", `A-scan of line ${line}: dB by depth in ${y.unit}`);
  const surface = picture.surface[Math.floor((line * picture.surface.length) / picture.layers.image.x.size)];
  const mark = surface >= 0 && !stale && { share: (surface + 0.5) / y.size, colour: picture.surface_colour };
  draw(ascanPane, stale ? [] : traces.ascan_db, endsOf(y), [scale.low - BELOW_BLACK_DB, scale.high + ABOVE_WHITE_DB], mark);

  reveal("depth-spectrum-card", Boolean(traces.depth_spectrum));
  if (traces.depth_spectrum) showDepthSpectrum(traces.depth_spectrum, stale);
}

function showDepthSpectrum({ values, axis, late_frame: late }, stale) {
  const spectrum = late === null ? `spectrum by ${axis.unit}` : `spectrum of frame ${late}`;
  write("depth-spectrum-title", `At the pointer: ${values.length ? spectrum : "no spectrum"}`);
  draw(depthSpectrumPane, stale ? [] : values, endsOf(axis), [0, 1]);
}

function draw(pane, values, across, [low, high], mark) {
  if (!pane.frame([across, low, high], null, MARGINS, () => pane.axes(across, [high, low]))) return;
  pane.inBox(() => {
    const { width, height } = pane;
    const point = (value, index) => [((index + 0.5) / values.length) * width, (height * (high - Math.max(value, low))) / (high - low)];
    pane.fill("#07090d", 0, 0, width, height);
    if (mark) pane.fill(mark.colour, mark.share * width, 0, 1, height);
    pane.line(values.map((value, index) => (value === null ? null : point(value, index))), ACCENT, 1);
  });
}
