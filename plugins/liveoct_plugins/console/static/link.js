// The connection for pictures. It asks for one at a time, and reconnects by itself.

import { heard, onChange, view } from "./state.js";

const RETRY_MS = 500;
let socket;
let keepsOwn = false; // a new connection has not got the frame that this page froze, and would put another in its place

function ask(ready) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ view, ready, at_ms: performance.now() }));
}

export function connect(onNews) {
  socket = new WebSocket(`ws://${location.host}/pictures${location.search}`);
  socket.binaryType = "arraybuffer";
  socket.onopen = () => ask(true);
  socket.onmessage = ({ data }) => {
    const { picture, status } = decode(data);
    if (picture && !keepsOwn) heard.picture = picture;
    if (status) Object.assign(heard, { status, at: performance.now() });
    // A hidden or stalled page asks for nothing.
    requestAnimationFrame(() => {
      ask(true);
      onNews();
    });
  };
  socket.onclose = () => {
    heard.at = -Infinity;
    keepsOwn = view.frozen && Boolean(heard.picture);
    setTimeout(connect, RETRY_MS, onNews);
  };
}

let bscan;
onChange((target) => {
  keepsOwn &&= view.frozen && view.bscan === bscan;
  bscan = view.bscan;
  if (target === view && socket) ask(false);
});

function decode(data) {
  let offset = 4 + new DataView(data).getUint32(0, true);
  const message = JSON.parse(new TextDecoder().decode(new Uint8Array(data, 4, offset - 4)));
  for (const layer of Object.values(message.picture?.layers ?? {})) {
    layer.codes = new Uint8Array(data, offset, layer.rows * layer.columns);
    offset += layer.codes.length;
  }
  return message;
}
