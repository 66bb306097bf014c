// The page's state. It judges the picture's age on its own clock, so that works when the server is dead.

import { connect } from "./link.js";
import { drawPanes } from "./panes.js";
import { showStatus } from "./status.js";

const STALE_MS = 250;
const STALE_FRAME_PERIODS = 3;
const CHECK_MS = 40;

const state = { picture: null, status: {}, connected: false };
let drawn = {};

function update() {
  const { picture, status } = state;
  const ageMs = picture ? performance.now() - picture.acquiredAt : Infinity;
  const limitMs = Math.max(STALE_MS, STALE_FRAME_PERIODS * (picture?.frame_period_ms ?? 0));
  const stale = ageMs > limitMs || Boolean(status.stuck);
  showStatus(state, ageMs, stale);
  if (picture && (picture !== drawn.picture || stale !== drawn.stale)) drawPanes(picture, stale);
  drawn = { picture, stale };
}

connect(
  ({ picture, status }) => {
    Object.assign(state, { picture: picture ?? state.picture, status, connected: true });
    update();
  },
  () => (state.connected = false),
);
setInterval(update, CHECK_MS);
document.addEventListener("visibilitychange", update);
addEventListener("resize", () => (drawn = {}));
