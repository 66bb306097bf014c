// A tone whose pitch follows the value under the cursor line. Silence means unknown, stale or frozen: a sound
// can't say how old it is, so a slow result gets no more time than the picture.

import { heard } from "./state.js";

const LOWEST_HZ = 220;
const OCTAVES = 3;
const VOLUME = 0.15;
const GLIDE_S = 0.02;
const HOLD_S = 0.3; // it stops by itself after this, so that a page which hangs doesn't sound on

let audio, tone, gain;
export let isSounding = false;

export function toggleSound() {
  if (!audio) {
    audio = new AudioContext();
    tone = new OscillatorNode(audio, { type: "triangle" });
    gain = new GainNode(audio, { gain: 0 });
    tone.connect(gain).connect(audio.destination);
    tone.start();
  }
  isSounding = !isSounding;
}

export function playSound({ stale, sideIsOld, frozen }) {
  if (!audio) return;
  const reading = heard.picture?.probe.reading;
  const audible = isSounding && !stale && !frozen && reading?.share != null && !(reading.late && sideIsOld);
  const now = audio.currentTime;
  if (audible) tone.frequency.setTargetAtTime(LOWEST_HZ * 2 ** (OCTAVES * reading.share), now, GLIDE_S);
  gain.gain.cancelScheduledValues(now).setTargetAtTime(audible ? VOLUME : 0, now, GLIDE_S);
  gain.gain.setTargetAtTime(0, now + HOLD_S, GLIDE_S);
}
