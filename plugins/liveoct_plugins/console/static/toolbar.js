// The buttons below the picture, and the single keys that a foot pedal can send.

import { command, told } from "./commands.js";
import { capitalised, element, fill, options, press, set } from "./dom.js";
import { showReview } from "./marks.js";
import { snapshot } from "./snapshot.js";
import { isSounding, toggleSound } from "./sound.js";
import { change, heard, look, view } from "./state.js";
import { step, togglePlay } from "./transport.js";

const isRecording = () => Boolean(heard.status.recording) && !heard.status.ended;
const modes = [...element("modes").children];

const ACTIONS = {
  freeze: () => (heard.status.replay && !view.frozen ? togglePlay() : change(view, { frozen: !view.frozen, bscan: null })),
  overlay: () => change(view, { overlay_on: !view.overlay_on }),
  record: () => command("record", { on: !isRecording() }),
  sound: toggleSound,
  snapshot,
  async bookmark() {
    if (!heard.picture) throw new Error("there is no picture to mark");
    const instead = async ({ message }) => Promise.reject(new Error(`${message}. Instead: ${(await snapshot()).text}`));
    const reply = await command("bookmark", { seq: heard.picture.seq, frame: heard.picture.frame }).catch(instead);
    if (reply.marks) showReview(reply);
    return reply;
  },
  screen: () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen()),
  flip: () => change(look, { flipped: !look.flipped, turns: (4 - look.turns) % 4 }), // left to right as it is seen
  turn: () => change(look, { turns: (look.turns + 1) % 4 }),
};
for (const [id, action] of Object.entries(ACTIONS)) element(id).onclick = told(action);

export function setMode(mode) {
  change(look, { mode });
  change(view, { details: mode !== "theatre", point: null });
}
for (const button of modes) button.onclick = () => setMode(button.dataset.mode);

const CHOICES = {
  "overlay-choice": (overlay) => change(view, { overlay, overlay_on: true }),
  "map-choice": (map) => change(view, { map }),
  depth: (share) => change(look, { depth: Number(share) }),
};
for (const [id, choose] of Object.entries(CHOICES)) element(id).onchange = ({ target }) => choose(target.value);

// A pedal must work whatever was clicked last, so only a field for typing keeps its keys.
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("dialog *, input:not([type=range])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const steps = heard.status.replay && { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const key = event.key === " " ? "f" : event.key.toLowerCase();
  const button = [...element("keys").children].find(({ dataset }) => dataset.key === key);
  if (!steps && !button) return;
  event.preventDefault();
  if (steps) step(steps * (event.shiftKey ? 10 : 1));
  else if (!event.repeat) button.click(); // a foot that rests on the pedal means one press
});

export function showToolbar({ frozen }) {
  const { picture, status } = heard;
  set(document.body.dataset, "mode", look.mode ?? "theatre");
  for (const button of modes) press(button, button.dataset.mode === look.mode);
  set(modes.at(-1), "hidden", !status.replay);
  const overlay = view.overlay_on && picture?.overlay;
  const pressed = { freeze: frozen, overlay, record: isRecording(), sound: isSounding, flip: look.flipped };
  for (const [id, state] of Object.entries(pressed)) press(element(id), state);
  set(element("record"), "hidden", Boolean(status.replay) && !isRecording());
  set(element("depth"), "value", String(look.depth));
  if (!picture) return;
  choices("overlay-choice", [["", "No overlay"], ...picture.choices.overlays], view.overlay ?? picture.overlay ?? "");
  choices("map-choice", picture.choices.maps, view.map ?? picture.map?.key);
}

function choices(id, all, chosen) {
  const select = element(id);
  fill(select, all, () => options(all.map(([key, label]) => [key, capitalised(label)])));
  const inForce = id === "map-choice" ? heard.picture.map?.key : heard.picture.overlay;
  set(select, "value", all.some(([key]) => key === chosen) ? chosen : inForce ?? "");
}
