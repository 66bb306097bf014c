// The dialog that adds a stage, or puts one in another's place.

import { command } from "./commands.js";
import { ask } from "./dialog.js";
import { make, options, write } from "./dom.js";
import { Form } from "./form.js";
import { heard } from "./state.js";

const OPTIONAL = " (optional)";

// `old` is the stage to replace, if any. `wrap` is put around the change itself.
export async function askSwap(name, old, wrap) {
  const { uses } = await command("stages");
  const choice = make("select", { name: "use" }, ...options(uses.map((use) => [use, use.split(/[/\\]/).at(-1)])));
  if (uses.includes(old?.use)) choice.value = old.use;
  const nameField = make("input", { name: "name", value: name, disabled: Boolean(old) });
  const details = make("div", { className: "stack" });
  let forms;

  async function showChoice() {
    const use = choice.value;
    forms = null;
    const { summary, needs, gives, settings } = await command("describe", { use });
    if (use !== choice.value) return;
    const arrays = heard.picture?.choices.arrays ?? [];
    const inputs = needs.map((need) => need.replace(OPTIONAL, "")).map((own) => {
      const setting = { enum: [...new Set([own, ...arrays])], label: `takes ${own} from`, default: own };
      return [own, setting];
    });
    const outputs = gives.map((own) => [own, { type: "string", label: `gives ${own} as`, default: own }]);
    forms = {
      inputs: new Form({ properties: Object.fromEntries(inputs) }, old?.inputs),
      outputs: new Form({ properties: Object.fromEntries(outputs) }, old?.outputs),
      settings: new Form(settings, use === old?.use ? old.settings : {}),
    };
    const fields = make("div", { className: "fields" }, ...Object.values(forms).flatMap(({ labels }) => labels));
    details.replaceChildren(make("p", {}, summary.split("\n\n")[0]), fields);
  }

  choice.onchange = () => showChoice().catch((error) => write("dialog-error", error.message));
  const head = make("div", { className: "fields" }, make("label", {}, "stage", choice), make("label", {}, "name", nameField));
  const swap = () => {
    if (!forms) throw new Error("that stage has not been loaded");
    const renamed = (form) => Object.fromEntries(Object.entries(form.values()).filter(([own, array]) => own !== array));
    const settings = forms.settings.values(choice.value !== old?.use);
    const wiring = { inputs: renamed(forms.inputs), outputs: renamed(forms.outputs) };
    return command("swap", { name: nameField.value.trim(), is_new: !old, use: choice.value, settings, ...wiring });
  };
  ask(old ? `Swap ${name}` : "Add a stage", [head, details], old ? "Swap" : "Add", wrap(swap));
  await choice.onchange();
}
