// One dialog for all questions. It stays open, with the reason, if what it was to do is refused.

import { toast } from "./commands.js";
import { element, write } from "./dom.js";

const dialog = element("dialog");
element("dialog-cancel").onclick = () => dialog.close();

export function ask(title, body, verb, act) {
  write("dialog-title", title);
  write("dialog-confirm", verb);
  write("dialog-error", "");
  element("dialog-body").replaceChildren(...body);
  dialog.firstElementChild.onsubmit = async (event) => {
    event.preventDefault();
    element("dialog-confirm").disabled = true;
    try {
      const reply = await act();
      if (reply?.text) toast(reply.text);
      dialog.close();
    } catch (error) {
      write("dialog-error", error.message);
    }
    element("dialog-confirm").disabled = false;
  };
  dialog.showModal();
}
