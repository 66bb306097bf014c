// A replay's timeline, and its play, step and seek.

import { command, told } from "./commands.js";
import { element, fill, make, options, reveal, set, write } from "./dom.js";
import { heard } from "./state.js";

const SPEEDS = [0.125, 0.25, 0.5, 1, 2, 4, 8];
const KINDS = ["change", "gap", "fault"];
const [slider, frameField, speedChoice] = ["position", "frame", "speed"].map(element);
let span = null;
let [next, isBusy, isDragging] = [null, false, false];

// Dragging gives more orders than a disk can follow, so only the last one waits.
const order = told(async (wanted) => {
  next = wanted;
  if (isBusy) return;
  isBusy = true;
  try {
    while (next) {
      const [action, values] = next;
      next = null;
      await command(action, values);
    }
  } finally {
    isBusy = false;
  }
});

export const step = (frames) => order(["step", { frames: frames + (next?.[0] === "step" ? next[1].frames : 0) }]);
export const seek = (frame) => order(["seek", { frame: Math.min(Math.max(frame, span.first), span.last) }]);

export async function togglePlay() {
  heard.status.replay = await command(heard.status.replay.paused ? "play" : "pause");
}

export async function pauseAt(frame) {
  await command("pause");
  const { position } = await command("seek", { frame });
  return { position, text: position === frame ? "" : `The file lacks frame ${frame}. This is frame ${position}.` };
}

// Its last repeat, in the volume that is shown.
export async function seekBScan(bscan) {
  const { frame, place, repeats } = heard.picture;
  const wanted = frame - place.repeat + (bscan - place.bscan + 1) * repeats - 1;
  if (wanted < span.first || wanted > span.last) throw new Error(`the file does not have B-scan ${bscan + 1} of this volume`);
  return pauseAt(wanted);
}

element("play").onclick = told(togglePlay);
element("back").onclick = () => step(-1);
element("forward").onclick = () => step(1);
slider.oninput = () => seek(slider.valueAsNumber);
slider.onpointerdown = () => (isDragging = true);
addEventListener("pointerup", () => (isDragging = false));
frameField.onkeydown = told(async ({ key }) => {
  if (key !== "Enter" || frameField.value === "") return;
  frameField.blur();
  return pauseAt(frameField.valueAsNumber);
});
speedChoice.append(...options(SPEEDS.map((speed) => [speed, speed < 1 ? `1/${1 / speed} ×` : `${speed} ×`])));
speedChoice.onchange = told(async () => void (await command("play", { speed: Number(speedChoice.value) })));

export function showTimeline({ first, last, events, marks }) {
  span = { first, last };
  for (const field of [slider, frameField]) Object.assign(field, { min: first, max: last });
  write("last-frame", `of ${last}`);
  const ticks = [
    ...events.filter(({ kind }) => KINDS.includes(kind)).map(({ kind, seq, frames = 1, text }) => [kind, seq, frames, `${kind}: ${text}`]),
    ...marks.map((mark) => ["mark", mark.first_frame, mark.last_frame - mark.first_frame + 1, `${mark.title} ${mark.text}`]),
  ];
  const percent = (frames) => `${Math.min(Math.max((100 * frames) / Math.max(last - first, 1), 0), 100)}%`;
  fill(element("ticks"), ticks, () =>
    ticks.map(([className, frame, frames, title]) => {
      const onclick = told(() => pauseAt(Math.min(Math.max(frame, first), last)));
      const tick = make("button", { className, title, onclick, tabIndex: -1 });
      Object.assign(tick.style, { left: percent(frame - first), width: percent(frames - 1) });
      return tick;
    }),
  );
}

export function showTransport() {
  const { picture, status: { replay } } = heard;
  reveal("transport", Boolean(replay && span));
  if (!replay || !picture) return;
  write("play", replay.paused ? "Play" : "Pause");
  if (document.activeElement !== speedChoice) set(speedChoice, "value", String(replay.speed));
  if (!isDragging) set(slider, "value", String(picture.frame));
  if (document.activeElement !== frameField) set(frameField, "value", String(picture.frame));
}
