// The page's state. It judges the picture's age on its own clock, so that works when the server is dead.

import { connect } from "./link.js";
import { drawPanes } from "./panes.js";
import { showStatus } from "./status.js";

const STALE_MS = 250;
const STALE_FRAME_PERIODS = 3;
const CHECK_MS = 40;
const SILENT_MS = 1000; // the server answers within 200 ms

const state = { picture: null, status: {}, heardAt: -Infinity };
let drawn = {};

function update() {
  const { picture, status } = state;
  const ageMs = picture ? performance.now() - picture.acquiredAt : Infinity;
  const limitMs = Math.max(STALE_MS, STALE_FRAME_PERIODS * (picture?.frame_period_ms ?? 0));
  const stale = ageMs > limitMs || Boolean(status.stuck);
  const connected = performance.now() - state.heardAt < SILENT_MS;
  showStatus({ picture, status, connected }, ageMs, stale);
  if (picture && (picture !== drawn.picture || stale !== drawn.stale)) drawPanes(picture, stale);
  drawn = { picture, stale };
}

connect(
  ({ picture, status }) => {
    Object.assign(state, { picture: picture ?? state.picture, status, heardAt: performance.now() });
    update();
  },
  () => (state.heardAt = -Infinity),
);
setInterval(update, CHECK_MS);
document.addEventListener("visibilitychange", update);
new ResizeObserver(() => (drawn = {})).observe(document.querySelector("main"));
