// Whether a picture may pass for a current one. Age runs on the page's own clock, so this works when the server is dead.

import { STALE_FRAME_PERIODS, STALE_MS } from "./constants.js"; // the server writes it
import { heard, view } from "./state.js";

const SILENT_MS = 1000; // the server answers ten times a second
const SEEK_MS = 500; // for the picture of a paused replay to catch up with its position

let [caughtUpAt, isStuck] = [-Infinity, false];

export function judge() {
  const { picture, status } = heard;
  const [now, replay] = [performance.now(), status.replay];
  const connected = now - heard.at < SILENT_MS;
  if (!picture) return { connected, stale: true, frozen: false };
  if (!replay?.paused || picture.frame === replay.position) caughtUpAt = now;
  const frozen = view.frozen || Boolean(replay?.paused && now - caughtUpAt < SEEK_MS);
  const periodMs = picture.frame_period_ms / (replay?.speed ?? 1);
  const limitMs = Math.max(STALE_MS, STALE_FRAME_PERIODS * periodMs);
  const ageMs = now - picture.acquired_at_ms;
  if (!view.frozen) isStuck = Boolean(status.stuck); // nobody knows the age of such a frame, so freezing is no cure
  const stale = isStuck || (!frozen && ageMs > limitMs);

  // A slow result is due again after its own delay, and one by group or volume after that many frames.
  // A frozen one is as old as it was beside its picture.
  const isStale = (part) => {
    const partAgeMs = (frozen ? picture.acquired_at_ms : now) - part?.acquired_at_ms;
    const dueMs = part?.frames_between * periodMs;
    return stale || partAgeMs > dueMs + Math.max(limitMs, STALE_FRAME_PERIODS * part?.delay_ms);
  };
  const sideIsOld = now - picture.side?.acquired_at_ms > limitMs;
  return { connected, ageMs, frozen, stale, sideIsOld, sideStale: isStale(picture.side), mapStale: isStale(picture.map) };
}
