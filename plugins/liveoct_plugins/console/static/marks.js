// A replay's bookmarks, biopsy sites and labels.

import { command, told } from "./commands.js";
import { ask } from "./dialog.js";
import { element, make } from "./dom.js";
import { Form } from "./form.js";
import { change, heard, view } from "./state.js";
import { writeSummary } from "./summary.js";
import { pauseAt, showTimeline } from "./transport.js";

const BEYOND_PX = 1e6; // past the edge of a frame of any size
const number = (label) => ({ type: "integer", minimum: 0, label });
const FIELDS = {
  properties: {
    site: { type: "string", label: "biopsy site" },
    text: { type: "string", label: "note" },
    label: { type: "string", label: "class" },
    first_frame: number("first frame"),
    last_frame: number("last frame"),
    first_line: number("first line"),
    last_line: number("last line"),
  },
  required: ["first_frame", "last_frame"],
};
let review = null;

export function showReview(reply) {
  review = reply;
  showTimeline(review);
  element("subject").value = review.subject;
  const hint = "Press B to bookmark a frame. To mark some of its lines, draw a region first.";
  const problem = review.problem ?? (review.marks.length ? "" : hint);
  element("marks").replaceChildren(...(problem ? [make("p", {}, problem)] : review.marks.map(row)));
}

// If the file of marks can't be read, the timeline still works.
export const loadReview = told(async () => {
  const without = async (error) => ({ ...(await command("timeline")), marks: [], subject: "", problem: error.message });
  showReview(await command("review").catch(without));
});

function row(mark) {
  const words = [mark.label && make("i", {}, mark.label), mark.title, make("small", {}, mark.text)];
  const go = make("button", { className: "go", onclick: told(() => goTo(mark)) }, ...words);
  const edit = make("button", { onclick: () => askMark(mark) }, "Edit");
  const remove = make("button", { disabled: mark.recorded, ariaLabel: "Delete", onclick: () => askDelete(mark) }, "×");
  return make("li", {}, go, edit, remove);
}

// With its lines as the region, at all depths.
export function goTo({ first_frame: frame, first_line: first, last_line: last }) {
  change(view, { region: [first ?? 0, 0, (last ?? BEYOND_PX) + 0.99, BEYOND_PX], caliper: null });
  return pauseAt(frame);
}

function askMark(mark) {
  const form = new Form(FIELDS, mark);
  const note = make("p", {}, "Ranges include both ends. Leave the lines empty for all of them.");
  ask(mark.id ? "Edit the mark" : "New mark", [form.element, note], "Save", async () => {
    showReview(await command("save_mark", { mark: { id: mark.id, ...form.values(Boolean(mark.id)) } }));
  });
}

function askDelete({ id, title }) {
  ask("Delete this mark?", [make("p", {}, title)], "Delete", async () => showReview(await command("delete_mark", { id })));
}

element("new-mark").onclick = () => {
  const { frame, layers } = heard.picture;
  const lines = view.region && [view.region[0], view.region[2]].map((line) => Math.min(Math.floor(line), layers.image.x.size - 1));
  const range = lines ? { first_line: Math.min(...lines), last_line: Math.max(...lines) } : {};
  askMark({ first_frame: frame, last_frame: frame, ...range });
};

let subjectSaved = Promise.resolve();
element("subject").onchange = told(async ({ target }) => {
  showReview(await (subjectSaved = command("set_subject", { subject: target.value })));
});
element("labels").onclick = told(() => subjectSaved.then(() => command("labels")));
element("summary").onclick = told(() => subjectSaved.then(() => writeSummary(goTo)));
