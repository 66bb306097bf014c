// The values under the pointer, of the caliper and of the region.

import { element, fill, make, write } from "./dom.js";
import { heard, look } from "./state.js";

const TABLES = { caliper: "Caliper", region: "Region, mean ± SD", point: "Pointer" };
const HINTS = {
  cursor: "Point at the B-scan to read its values. Click to move the cursor line.",
  caliper: "Drag on the B-scan to measure. Click to clear.",
  region: "Drag a box on the B-scan. Click to clear.",
};

export function showReadings({ stale }) {
  const probe = stale ? {} : heard.picture.probe;
  for (const [id, title] of Object.entries(TABLES)) {
    const row = ([name, text]) => make("tr", {}, make("th", {}, name), make("td", {}, text));
    fill(element(id), probe[id] ?? null, (rows) => (rows ? [make("caption", {}, title), ...rows.map(row)] : []));
  }
  write("hint", Object.keys(TABLES).some((id) => probe[id]) ? "" : HINTS[look.tool]);
}
