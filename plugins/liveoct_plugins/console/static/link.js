// The connection to the pipeline. It asks for one picture at a time, and reconnects by itself.

const RETRY_MS = 1000;

export function connect(onMessage, onLost) {
  const socket = new WebSocket(`ws://${location.host}/pictures${location.search}`);
  socket.binaryType = "arraybuffer";
  let askedAt;
  const ask = () => {
    if (socket.readyState !== WebSocket.OPEN) return;
    askedAt = performance.now();
    socket.send("next");
  };
  socket.onopen = ask;
  socket.onmessage = ({ data }) => {
    const message = decode(data, askedAt);
    requestAnimationFrame(ask); // a hidden or stalled page asks for nothing
    onMessage(message);
  };
  socket.onclose = () => {
    onLost();
    setTimeout(connect, RETRY_MS, onMessage, onLost);
  };
}

function decode(data, askedAt) {
  let offset = 4 + new DataView(data).getUint32(0, true);
  const message = JSON.parse(new TextDecoder().decode(data.slice(4, offset)));
  const picture = message.picture;
  if (picture) {
    picture.acquiredAt = askedAt + picture.acquired_after_request_ms;
    for (const layer of Object.values(picture.layers)) {
      layer.codes = new Uint8Array(data, offset, layer.rows * layer.columns);
      offset += layer.codes.length;
    }
  }
  return message;
}
