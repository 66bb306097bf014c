// The pointer: the cursor line, the caliper and the region on the B-scan, and opening a B-scan from the map.

import { told } from "./commands.js";
import { element, press } from "./dom.js";
import { bscanPane, mapPane } from "./pictures.js";
import { change, heard, look, onChange, view } from "./state.js";
import { seekBScan } from "./transport.js";

const canvas = element("bscan");
const buttons = [...element("tools").children];
const tool = () => (look.mode === "theatre" ? "cursor" : look.tool);
let start = null;

function placeOf(event) {
  const shares = bscanPane.sharesOf(event);
  const place = shares.map((share, axis) => Math.min(Math.max(share, 0), 1) * bscanPane.size[axis]);
  return { place, inside: shares.every((share) => share >= 0 && share <= 1) };
}

function follow(event) {
  if (!bscanPane.size) return;
  const { place, inside } = placeOf(event);
  const values = look.mode === "theatre" ? {} : { point: inside ? place : null };
  if (start && tool() === "cursor") values.line = place[0];
  else if (start) values[tool()] = place.some((value, axis) => value !== start[axis]) ? [...start, ...place] : null;
  if (Object.keys(values).length) change(view, values);
}

canvas.onpointerdown = (event) => {
  if (!bscanPane.size || event.button) return;
  canvas.setPointerCapture(event.pointerId);
  start = placeOf(event).place;
  follow(event);
};
canvas.onpointermove = follow;
canvas.onlostpointercapture = () => (start = null);
canvas.onpointerleave = () => view.point && change(view, { point: null });

element("map").onclick = told(async (event) => {
  const place = mapPane.placeOf(event);
  if (!place) return;
  change(view, heard.status.replay ? { line: place.line } : { ...place, frozen: true });
  if (heard.status.replay) return seekBScan(place.bscan);
});

for (const button of buttons) button.onclick = () => change(look, { tool: button.dataset.tool });
onChange(() => buttons.forEach((button) => press(button, button.dataset.tool === look.tool)));
