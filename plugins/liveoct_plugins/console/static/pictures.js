// What goes into each pane. A stale picture loses everything that was computed from it.

import { BScanPane } from "./bscan.js";
import { capitalised, duration, element, reveal, write } from "./dom.js";
import { showGuidance } from "./guidance.js";
import { MapPane } from "./map.js";
import { change, heard, look, onChange, view } from "./state.js";

let drawn = {};
const redraw = () => (drawn = {});
const resized = () => change(look, {});
onChange(redraw);

export const bscanPane = new BScanPane(element("bscan"), resized);
export const mapPane = new MapPane(element("map"), resized);
export const sidePane = new BScanPane(element("side"), resized);

const labelOf = (picture) => picture.choices.overlays.find(([key]) => key === picture.overlay)?.[1] ?? "";

export function showPictures({ stale, sideStale, mapStale, frozen }) {
  const { picture, status } = heard;
  if (!picture) return;
  const ageOf = (part) => (frozen && status.replay ? "" : duration(performance.now() - part.acquired_at_ms));
  if (picture.side) write("side-age", picture.side.seq === picture.seq ? "" : ageOf(picture.side));
  showGuidance(picture, stale, frozen);
  const key = [stale, sideStale, mapStale].join();
  if (picture === drawn.picture && key === drawn.key) return;
  drawn = { picture, key };
  showBScan(picture, stale);
  showSide(picture, sideStale, sideStale && !stale);
  showMap(picture, mapStale, mapStale && !stale);
  document.dispatchEvent(new CustomEvent("picture", { detail: { picture, stale } }));
}

function showBScan(picture, stale) {
  const { layers, probe, place, awaited_bscan: awaited } = picture;
  const wanted = picture.overlay && view.overlay_on && !picture.unchecked;
  let title = "B-scan";
  if (layers.overlay) title = capitalised(layers.overlay.label);
  else if (!layers.image) title = "No stage gives an image";
  else if (wanted && !picture.side) title = `No ${labelOf(picture)} for this frame`;
  write("bscan-title", title);
  const parts = [
    awaited != null && `Waiting for B-scan ${awaited + 1} to be scanned again. This is`,
    picture.bscans > 1 && `B-scan ${place.bscan + 1} of ${picture.bscans} ·`,
    `frame ${picture.frame} · ${picture.source.split(/[/\\]/).findLast(Boolean)}`,
  ];
  write("bscan-place", parts.filter(Boolean).join(" "));
  const notes = [...((layers.overlay ?? layers.side_overlay)?.notes ?? []), ...picture.uncorrected];
  write("notes", [...new Set([...notes, ...(look.mode === "theatre" ? [] : picture.unseen)])].join(" · "));

  const reading = stale || probe.reading?.late ? null : probe.reading; // a late one stands with its own frame
  write("reading", reading?.text ?? "");
  write("reading-name", reading ? "under the line" : "");
  reveal("bscan", Boolean(layers.image));
  if (!layers.image) return;
  const measures = look.mode === "theatre" ? {} : { caliper: view.caliper, region: view.region };
  const tools = { line: probe.line, caliperText: probe.caliper?.find(([name]) => name !== "across")[1], ...measures };
  const extras = { bare: stale, tools: stale ? null : tools, blanks: picture.blanks };
  bscanPane.draw(layers, picture.surface, picture.surface_colour, extras);
}

function showSide(picture, bare, stamped) {
  const { side_image: image, side_overlay: overlay, side_fade: fade } = picture.layers;
  reveal("side-card", Boolean(overlay));
  if (!overlay) return;
  write("side-title", capitalised(overlay.label));
  const { line, reading } = picture.probe;
  const place = `${picture.side.seq === picture.seq ? "Frame" : "Delayed: frame"} ${picture.side.frame}`;
  write("side-place", reading?.late && !bare ? `${place} · ${reading.text}` : place);
  const layers = { image, fade, overlay: bare && !image ? { ...overlay, codes: overlay.codes.map(() => 0) } : overlay };
  const tools = image && !bare && { line };
  sidePane.draw(layers, picture.side.surface, picture.surface_colour, { bare, tools, stamp: stamped && "STALE" });
}

function showMap({ map, layers, place, probe, surface_colour: colour, seq }, bare, stamped) {
  reveal("map-card", Boolean(map));
  reveal("map", Boolean(layers.map));
  if (!layers.map) return write("map-place", "No result yet");
  const delayed = map.seq < seq && !view.frozen ? `Up to frame ${map.frame}. ` : "";
  write("map-place", delayed + (map.previous_rows ? "Hatched: the previous sweep" : "Click to open a B-scan"));
  mapPane.draw(layers.map, map, { bscan: place.bscan, line: probe.line, colour, bare, stamp: stamped && "STALE" });
}
