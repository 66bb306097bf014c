// Commands to the run, and how their outcome is told.

import { element, reveal, write } from "./dom.js";

const TOAST_MS = { done: 4000, failed: 12000 };
let timer;

export async function command(action, values = {}) {
  const request = fetch(`/do/${action}${location.search}`, { method: "POST", body: JSON.stringify(values) });
  const response = await request.catch(() => Promise.reject(new Error("there is no connection to liveoct")));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export function toast(text, failed = false) {
  write("toast", text);
  element("toast").classList.toggle("failed", failed);
  reveal("toast", true);
  clearTimeout(timer);
  timer = setTimeout(reveal, failed ? TOAST_MS.failed : TOAST_MS.done, "toast", false);
}

// As a handler: what `act` replies, or why it failed, is shown.
export const told = (act) => async (event) => {
  try {
    const reply = await act(event);
    if (reply?.text) toast(reply.text);
  } catch (error) {
    toast(`Not done: ${error.message}`, true);
  }
};
