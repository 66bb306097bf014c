// The panes as one image, with the words that say what they are.

import { command } from "./commands.js";
import { duration, element } from "./dom.js";
import { CARD, INK, SOFT } from "./pane.js";
import { bscanPane, mapPane, sidePane } from "./pictures.js";
import { heard } from "./state.js";
import { judge } from "./verdict.js";

const textOf = (...ids) => ids.map((id) => (element(id).hidden ? "" : element(id).textContent)).filter(Boolean).join(" · ");
const TITLES = new Map([
  [bscanPane, () => [textOf("bscan-title", "advice"), textOf("bscan-place")]],
  [sidePane, () => [textOf("side-title"), textOf("side-place", "side-age")]],
  [mapPane, () => [`En face: ${heard.picture.layers.map.label}`, heard.picture.map.previous_rows ? textOf("map-place") : ""]],
]);

// As base64.
export function imageOf(panes, type) {
  const { picture } = heard;
  const em = bscanPane.em * devicePixelRatio;
  const parts = panes.filter((pane) => pane.canvas.checkVisibility()).map((pane) => {
    const top = Math.max(pane.top * devicePixelRatio - 4 * em, 0);
    return { pane, top, height: pane.canvas.height - 2 * top };
  });
  const canvas = document.createElement("canvas");
  canvas.width = parts.reduce((sum, { pane }) => sum + pane.canvas.width + em, em);
  canvas.height = Math.max(...parts.map(({ height }) => height)) + 9 * em;
  const context = canvas.getContext("2d");
  const say = (text, x, y, ems, fillStyle, width = canvas.width - 2 * em) =>
    Object.assign(context, { fillStyle, font: `600 ${ems * em}px ${bscanPane.family}` }).fillText(text, x, y, width);
  Object.assign(context, { fillStyle: CARD }).fillRect(0, 0, canvas.width, canvas.height);

  const { stale, frozen, ageMs } = judge();
  const state = stale ? "STALE" : frozen && !heard.status.replay && `FROZEN, ${duration(ageMs)} old`;
  const alarms = [...document.querySelectorAll("#lamps .lit, #alarms li")].map((item) => item.textContent);
  say([picture.origin, state, ...alarms].filter(Boolean).join(" · "), em, 2 * em, 1.3, "#ffbf2e");
  let left = em;
  for (const { pane, top, height } of parts) {
    const [{ width }, [title, place]] = [pane.canvas, TITLES.get(pane)()];
    say(title, left, 4 * em, 1.1, INK, width);
    say(place, left, 5.4 * em, 0.9, SOFT, width);
    context.drawImage(pane.canvas, 0, top, width, height, left, 6 * em, width, height);
    left += width + em;
  }
  const taken = !heard.status.replay && new Date(picture.utc_ms).toISOString();
  say([taken, textOf("notes")].filter(Boolean).join(" · "), em, canvas.height - 2 * em, 0.8, SOFT);
  say(textOf("disclaimer"), em, canvas.height - 0.8 * em, 0.8, SOFT);
  return canvas.toDataURL(type).split(",")[1];
}

export function snapshot() {
  if (!heard.picture?.layers.image) throw new Error("there is no picture");
  return command("snapshot", { png: imageOf([...TITLES.keys()], "image/png"), frame: heard.picture.frame });
}
