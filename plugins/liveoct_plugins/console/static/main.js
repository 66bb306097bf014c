// Puts the parts together. Each is shown anew on every message, and on a timer, since age goes on without any.

import "./engineer.js";
import "./pointer.js";
import { connect } from "./link.js";
import { loadReview } from "./marks.js";
import { showPictures } from "./pictures.js";
import { showReadings } from "./readings.js";
import { playSound } from "./sound.js";
import { heard, look, onChange } from "./state.js";
import { showStatus } from "./statusbar.js";
import { setMode, showToolbar } from "./toolbar.js";
import { showTraces } from "./traces.js";
import { showTransport } from "./transport.js";
import { judge } from "./verdict.js";

const CHECK_MS = 40;
let [run, updatedAt] = [undefined, 0];

function update() {
  const { status } = heard;
  updatedAt = performance.now();
  if (status.run !== run) {
    run = status.run;
    if (status.replay) setMode(look.mode ?? "replay");
    else setMode(look.mode === "engineer" ? "engineer" : "theatre");
    if (status.replay && run) loadReview();
  }
  const verdict = judge();
  for (const show of [showStatus, showToolbar, showPictures, playSound, showTransport]) show(verdict);
  if (look.mode !== "theatre") showReadings(verdict);
  if (look.mode === "engineer") showTraces(verdict);
}

connect(update);
onChange(() => requestAnimationFrame(update));
setInterval(() => performance.now() - updatedAt > CHECK_MS / 2 && update(), CHECK_MS);
document.addEventListener("visibilitychange", update);
