// The few ways in which the page is changed. Everything is set as text, never as markup.

export const element = (id) => document.getElementById(id);
export const whole = (number) => (number == null ? "–" : Math.round(number).toLocaleString("en"));
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export function duration(ms) {
  if (ms < 1000) return `${whole(ms)} ms`;
  return ms < 1e5 ? `${(ms / 1000).toFixed(1)} s` : `${whole(ms / 6e4)} min`;
}

export function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Only if it differs, since each change costs a layout.
export function set(target, property, value) {
  if (target[property] !== value) target[property] = value;
}

export const write = (id, text) => set(element(id), "textContent", text);
export const reveal = (id, visible) => set(element(id), "hidden", !visible);
export const press = (button, pressed) => set(button, "ariaPressed", String(Boolean(pressed)));

const filledWith = new WeakMap();

// Makes the children anew, but only when `data` has changed.
export function fill(parent, data, children) {
  const key = JSON.stringify(data);
  if (filledWith.get(parent) === key) return false;
  filledWith.set(parent, key);
  parent.replaceChildren(...children(data));
  return true;
}

export const options = (choices) => choices.map(([value, label]) => make("option", { value }, label));
