// Changing the pipeline: a stage's settings, swaps, the background, the colour scales and the lock.

import { command, told } from "./commands.js";
import { ask } from "./dialog.js";
import { element, make, press, reveal, write } from "./dom.js";
import { Form } from "./form.js";
import { showGraph } from "./graph.js";
import { isColour } from "./pixels.js";
import { change, heard, look, onChange, view } from "./state.js";
import { askSwap } from "./swap.js";

const POLL_MS = 1000;
let [status, selected, form, formKey] = [null, null, null, ""];

async function refresh() {
  if (look.mode !== "engineer" || document.hidden) return;
  status = await command("status").catch(() => null);
  element("graph").style.opacity = status ? 1 : 0.3;
  if (!status) return;
  if (!(selected in status.stages)) selected = Object.keys(status.stages)[0];
  showGraph(status, selected, select);
  press(element("lock"), status.locked);
  for (const id of ["swap", "remove", "apply"]) element(id).disabled = status.locked || !selected;
  for (const id of ["add", "background", "refit"]) element(id).disabled = status.locked;
  reveal("refit", Object.values(status.stages).some((stage) => stage.fitted));
  await showSettings().catch(() => (formKey = ""));
}

function select(name) {
  selected = name;
  refresh();
}

// Made anew only when the stage has changed, so that typing is not disturbed.
async function showSettings() {
  const [name, stage] = [selected, status.stages[selected]];
  const key = JSON.stringify([name, stage?.use, stage?.code, stage?.settings]);
  if (key === formKey) return;
  formKey = key;
  const declared = stage ? await command("describe", { use: stage.use }) : { summary: "", settings: { properties: {} } };
  if (key !== formKey) return;
  form = Object.assign(new Form(declared.settings, stage?.settings), { name });
  write("stage-name", name ?? "No stage");
  write("stage-summary", declared.summary.split("\n\n")[0]);
  element("settings-fields").replaceChildren(...form.labels);
}

const refreshed = (act) => async (event) => {
  const reply = await act(event);
  refresh();
  return reply;
};

element("settings").onsubmit = told(
  refreshed((event) => {
    event.preventDefault();
    document.activeElement.blur(); // so that the pedal's keys work again
    const values = Object.entries(form.values(true)).map(([key, value]) => [`${form.name}.${key}`, value]);
    return values.length ? command("set", { values: Object.fromEntries(values) }) : { text: "nothing was changed" };
  }),
);
element("restart").onclick = told(refreshed(() => command("restart", { name: selected })));
element("lock").onclick = told(refreshed(() => command(status.locked ? "unlock" : "lock")));
element("swap").onclick = told(() => askSwap(selected, status.stages[selected], refreshed));
element("add").onclick = told(() => askSwap("", null, refreshed));

element("remove").onclick = () => {
  const name = selected;
  const note = make("p", {}, "Its results, and its settings, go with it.");
  ask(`Remove ${name}?`, [note], "Remove", refreshed(() => command("remove", { name })));
};

element("background").onclick = () => {
  const note = "Block the sample arm, or hold the probe in air. Whatever is in view now is subtracted from every frame after.";
  ask("Take a new background?", [make("p", {}, note)], "Take it", refreshed(() => command("take_background")));
};

element("refit").onclick = () => {
  const note = "The stain's colours and clusters are fitted to what is in view now, and may then mean something else.";
  ask("Fit the colours again?", [make("p", {}, note)], "Fit them", refreshed(() => command("refit")));
};

element("scales").onclick = () => {
  const { layers, overlay, map } = heard.picture;
  const shown = [["intensity", layers.image], [overlay, layers.overlay ?? layers.side_overlay], [map?.key, layers.map]];
  const forms = shown.filter(([, layer]) => layer?.scale.classes.length === 0 && !isColour(layer.scale)).map(([key, { label, scale }]) => {
    const end = (name) => ({ type: "number", label: `${name} ${scale.unit && `(${scale.unit})`}` });
    return { key, label, form: new Form({ properties: { low: end("from"), high: end("to") } }, scale) };
  });
  const body = forms.flatMap(({ key, label, form }) => [make("b", {}, label ?? key), form.element]);
  ask("Scales on this page", [...body, make("p", {}, "Empty a field to go back to the default.")], "Set", () => {
    const ranges = { ...view.ranges };
    for (const { key, form } of forms.filter(({ form }) => Object.keys(form.values(true)).length)) {
      const { low, high } = form.values();
      if (low === null || high === null) delete ranges[key];
      else if (low < high && high - low < 1e20) ranges[key] = [low, high];
      else throw new Error(`the scale of ${key} must rise`);
    }
    change(view, { ranges });
  });
};

let mode;
onChange(() => mode !== (mode = look.mode) && refresh());
setInterval(refresh, POLL_MS);
