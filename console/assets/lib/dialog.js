// Questions and one-time secrets, in modal dialogs.

import { refresh } from "./address.js";
import { element } from "./dom.js";
import { form } from "./form.js";
import { button, copyable } from "./parts.js";

/** @param {string} title @param {(close: () => void) => Child} content */
export function dialog(title, content) {
  const made = element("dialog", { "aria-label": title, close: () => made.remove() });
  made.append(
    element(
      "div",
      "stack",
      element("h2", {}, title),
      content(() => made.close()),
    ),
  );
  document.body.append(made);
  made.showModal();
  return made;
}

/**
 * Asks before something is done, and draws the view again after it.
 * @param {string} title
 * @param {Child} about
 * @param {Omit<import("./form.js").Plan, "fields"> & { fields?: Field[] }} plan
 */
export function ask(title, about, plan) {
  dialog(title, (close) => {
    /** @param {Settings} values */
    const submit = async (values) => {
      await plan.submit(values);
      close();
      refresh();
    };
    return [element("div", "stack", about), form({ fields: [], ...plan, submit, beside: button("Cancel", close) })];
  });
}

/** A button for what cannot be undone. @param {string} action @param {string} what @param {string} consequence @param {() => unknown} submit */
export function dangerous(action, what, consequence, submit) {
  const made = button(
    action,
    () => ask(`${action} ${what}?`, consequence, { action, isDangerous: true, submit }),
    "danger",
  );
  made.ariaLabel = `${action} ${what}`;
  return made;
}

/** @param {string} title @param {string} secret */
export function reveal(title, secret) {
  dialog(title, (close) => [
    element("p", {}, "Copy it now. It is not shown again."),
    copyable(secret),
    element("div", "actions", button("Done", close, "primary")),
  ]);
}
