// The case summary. The replay visits each mark, so its picture and its values are those that the page shows.

import { command, toast } from "./commands.js";
import { element } from "./dom.js";
import { bscanPane } from "./pictures.js";
import { imageOf } from "./snapshot.js";
import { change, heard, view } from "./state.js";
import { pauseAt } from "./transport.js";

const RESULT_WAIT_MS = 15000; // after this, a picture goes in without the slow stage's result

let painted;
document.addEventListener("picture", ({ detail }) => (painted = detail));

export async function writeSummary(goTo) {
  const before = { frame: heard.picture.frame, region: view.region, caliper: view.caliper };
  const figures = {};
  document.body.inert = true;
  try {
    const { first, last, marks } = await command("review"); // with those of other pages
    for (const [index, mark] of marks.entries()) {
      toast(`Summary: mark ${index + 1} of ${marks.length}`);
      const since = performance.now();
      const isInFile = mark.first_frame >= first && mark.first_frame <= last;
      if (!isInFile || (await goTo(mark)).position !== mark.first_frame) continue;
      figures[mark.id] = await figureOf(mark.first_frame, since);
    }
    return await command("summary", { origin: heard.picture.origin, figures });
  } finally {
    document.body.inert = false;
    change(view, { region: before.region, caliper: before.caliper });
    await pauseAt(before.frame);
  }
}

async function figureOf(frame, since) {
  for (;;) {
    await new Promise(requestAnimationFrame);
    const { picture, stale } = painted;
    const isOverdue = performance.now() - since > RESULT_WAIT_MS;
    const isThere = picture.frame === frame && picture.acquired_at_ms > since - 50;
    const { region, region_box: box, missing } = picture.probe;
    if (isThere && String(box) === String(view.region) && !stale && (!missing.length || isOverdue)) {
      const values = region.filter(([name]) => !["lines", "intensity"].includes(name));
      const notes = [element("notes").textContent, ...missing.map((label) => `no result came for ${label}`)];
      const jpeg = imageOf([bscanPane], "image/jpeg");
      const stages = Object.entries((await command("status")).stages).map(([name, { settings }]) => [name, settings]);
      return { jpeg, values, notes: notes.filter(Boolean), stages: Object.fromEntries(stages) };
    }
    if (isOverdue) throw new Error(`no picture of frame ${frame} has come`);
  }
}
