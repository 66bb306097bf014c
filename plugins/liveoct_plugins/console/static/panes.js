// What goes into each pane. A stale picture loses everything that was computed from it.

import { coloursOf, render } from "./palette.js";
import { Pane, aspectOf, fittedHeight } from "./pane.js";

const element = (id) => document.getElementById(id);
const buffers = { image: new OffscreenCanvas(1, 1), overlay: new OffscreenCanvas(1, 1), map: new OffscreenCanvas(1, 1) };
const BSCAN_AXES = ["position", "depth in air"];
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function drawPanes(picture, stale) {
  const { image, overlay, map } = picture.layers;
  element("structure").hidden = !image;
  element("overlay").hidden = !(image && picture.wants_overlay);
  element("map").hidden = !(map?.rows > 1);
  const pixels = (role) => render(picture.layers[role], coloursOf(picture.layers[role], picture), buffers[role]);

  if (image) {
    arrange(aspectOf(image));
    const grey = pixels("image");
    const pane = new Pane(element("structure"), image, "B-scan", BSCAN_AXES);
    pane.image(grey, true);
    pane.colourBar(image, coloursOf(image, picture));
    const rows = picture.surface.map((row) => (row < 0 ? -1 : (row + 0.5) / image.rows));
    if (!stale) pane.line(rows, picture.surface_colour);
    if (picture.wants_overlay) {
      const title = overlay ? capitalised(overlay.label || "attenuation") : "No result for this frame";
      const beside = new Pane(element("overlay"), image, title, BSCAN_AXES);
      beside.image(grey, true);
      if (overlay) beside.colourBar(overlay, picture.colours);
      if (overlay && !stale) beside.image(pixels("overlay"), false);
    }
  }
  if (map?.rows > 1) {
    const pane = new Pane(element("map"), map, `En face: ${map.label}`, ["position", "B-scan"]);
    pane.colourBar(map, coloursOf(map, picture));
    if (stale) return;
    pane.image(pixels("map"), false);
    pane.line(Array(100).fill((picture.place.bscan + 1) / map.rows), picture.surface_colour);
  }
}

// Side by side or one above the other, whichever shows them larger.
function arrange(aspect) {
  const { clientWidth: width, clientHeight: height, classList } = element("bscans");
  classList.toggle("stacked", fittedHeight(width, height / 2, aspect) > fittedHeight(width / 2, height, aspect));
}
