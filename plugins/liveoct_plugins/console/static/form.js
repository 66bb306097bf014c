// Fields made from a JSON schema, such as a stage's declaration of its settings.

import { make, options } from "./dom.js";

export class Form {
  #fields = new Map();

  constructor({ properties, required = [] }, values = {}) {
    this.labels = Object.entries(properties).map(([key, setting]) => {
      const field = fieldFor(setting, key in values ? values[key] : setting.default);
      Object.assign(field.input, { name: key, required: required.includes(key) && field.input.type !== "checkbox" });
      this.#fields.set(key, { ...field, before: textOf(field.input) });
      return make("label", { title: setting.description ?? "" }, setting.label ?? key, field.input);
    });
  }

  get element() {
    return make("div", { className: "fields" }, ...this.labels);
  }

  values(onlyChanged = false) {
    const wanted = [...this.#fields].filter(([, { input, before }]) => !onlyChanged || textOf(input) !== before);
    return Object.fromEntries(wanted.map(([key, { read }]) => [key, read()]));
  }
}

const textOf = (input) => (input.type === "checkbox" ? input.checked : input.value);

function fieldFor(setting, value) {
  const kinds = setting.anyOf ?? [setting];
  const [kind, ...others] = kinds.filter(({ type }) => type !== "null");
  const optional = kinds.some(({ type }) => type === "null");
  const type = others.length ? undefined : kind?.type;
  const truths = type === "boolean" && optional ? [true, false] : null; // a checkbox has no third state
  const listed = others.length ? null : (kind?.enum ?? truths);
  if (listed) {
    const all = [...listed, ...(optional ? [null] : [])];
    const input = make("select", {}, ...options(all.map((choice) => [String(choice), String(choice ?? "none")])));
    input.selectedIndex = Math.max(all.indexOf(value ?? null), 0);
    return { input, read: () => all[input.selectedIndex] };
  }
  if (type === "boolean") {
    const input = make("input", { type: "checkbox", checked: Boolean(value) });
    return { input, read: () => input.checked };
  }
  if (type === "number" || type === "integer") {
    const limits = { min: kind.minimum ?? kind.exclusiveMinimum ?? "", max: kind.maximum ?? kind.exclusiveMaximum ?? "" };
    const input = make("input", { type: "number", step: type === "integer" ? 1 : "any", value: value ?? "", ...limits });
    return { input, read: () => (input.value === "" ? null : input.valueAsNumber) };
  }
  const text = typeof value === "string" ? value : JSON.stringify(value);
  const input = make("input", { value: value == null ? "" : text });
  return { input, read: () => (type === "string" ? input.value || (optional ? null : "") : parsed(input.value)) };
}

// As with --set, what isn't a value is text.
function parsed(text) {
  try {
    return JSON.parse(text || "null");
  } catch {
    return text;
  }
}
