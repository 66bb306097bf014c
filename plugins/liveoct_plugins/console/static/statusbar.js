// The status bar, the cover and the alarms.

import { duration, element, fill, make, reveal, set, whole, write } from "./dom.js";
import { heard } from "./state.js";

const FIGURES_PERIOD_MS = 200; // faster, and nobody could read them
const LAMP_MS = 1000; // a lamp stays this long, so that one bad frame is seen
const LAMPS = ["saturated", "no_signal", "zero_delay"];
const NO_CONNECTION = "No connection. Is liveoct running, and is this the whole address that it printed?";

const litAt = {};
let figures = { at: -Infinity };

export function showStatus(verdict) {
  const { picture, status } = heard;
  const { connected, stale, frozen } = verdict;
  write("origin", picture?.origin ?? "WAITING");
  set(element("origin").dataset, "origin", stale ? "" : picture.origin);
  reveal("origin", !(frozen && picture.origin === "LIVE"));
  reveal("frozen", frozen);
  document.body.classList.toggle("frozen", frozen);
  reveal("cover", stale);
  write("verdict", picture ? "STALE" : "NO PICTURE");
  write("reason", stale ? reasonFor(status, connected) : "");

  showRecording(status, connected);
  showLamps(picture, status, frozen);
  if (performance.now() - figures.at > FIGURES_PERIOD_MS || stale !== figures.stale) showFigures(status, verdict);

  const alarms = [
    ...(frozen && !connected ? [NO_CONNECTION] : []),
    ...(status.alarms ?? []),
    ...(picture?.recorded_alarms ?? []).map((text) => `At the time: ${text}`),
  ];
  fill(element("alarms"), alarms, () => alarms.map((text) => make("li", {}, text)));
}

function showRecording({ recording, ended, replay, disk_minutes_left: minutes }, connected) {
  let state = recording && !ended ? "on" : "off";
  if (!connected) state = "unknown";
  if (recording === "failed") state = "failed";
  const texts = { failed: "RECORDING FAILED", unknown: "", on: "● REC", off: replay ? "" : "Not recording" };
  set(element("recording").dataset, "state", state);
  write("record-state", texts[state]);
  const left = minutes > 180 ? `${whole(minutes / 60)} h` : `${whole(minutes)} min`;
  write("disk", state === "on" && minutes != null ? `${left} of disk left` : "");
}

function showLamps(picture, status, frozen) {
  for (const name of LAMPS) {
    const lines = picture?.warnings[name];
    if (lines) litAt[name] = performance.now();
    element(name).classList.toggle("lit", Boolean(lines) || (!frozen && performance.now() - litAt[name] < LAMP_MS));
    set(element(name), "title", `${lines ?? 0} lines`);
  }
  element("failing").classList.toggle("lit", status.failing?.length > 0);
}

function showFigures(status, { connected, ageMs, stale, frozen }) {
  figures = { at: performance.now(), stale };
  write("age", ageMs === undefined || (frozen && status.replay) ? "–" : duration(ageMs));
  write("rate", connected ? whole(Number(status.lines_per_s.toPrecision(3))) : "–");
  write("skipped", whole(status.skipped));
  write("lost", whole(status.lost));
  element("lost").classList.toggle("bad", status.lost > 0);
}

function reasonFor(status, connected) {
  if (!connected) return NO_CONNECTION;
  if (status.ended) return "The source has ended.";
  return status.stuck ? "The scanner repeats one frame." : "No current frame has come.";
}
