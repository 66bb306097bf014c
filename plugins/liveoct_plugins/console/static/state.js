// What the page knows. `view` is what the server is asked for, and `look` is the page's own business.

const KEPT = ["overlay", "map", "ranges", "line"]; // through a reload, with all of `look`
const saved = JSON.parse(sessionStorage.getItem("liveoct") ?? "{}");

export const view = { overlay_on: true, frozen: false, ranges: {}, ...saved.view };
export const look = { mode: null, tool: "cursor", depth: 1, flipped: false, turns: 0, ...saved.look };
export const heard = { picture: null, status: {}, at: -Infinity };

const listeners = [];
export const onChange = (listener) => listeners.push(listener);

export function change(target, values) {
  Object.assign(target, values);
  const kept = Object.fromEntries(KEPT.map((key) => [key, view[key]]));
  sessionStorage.setItem("liveoct", JSON.stringify({ view: kept, look }));
  listeners.forEach((listener) => listener(target));
}
