// Every piece of text reaches the page as a text node, never as markup.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * Leaves unchanged text alone, so that a selection survives and a screen reader does not repeat it.
 * @param {Element} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * @param {HTMLElement} badge
 * @param {string} text
 * @param {"good" | "warning" | "bad" | "plain"} tone
 */
export function setBadge(badge, text, tone) {
  setText(badge, text);
  badge.dataset.tone = tone;
  badge.hidden = text === "";
}

/**
 * One view for each name, kept from one refresh to the next so that the keyboard's focus stays put.
 * @template {{root: HTMLElement, destroy?: () => void}} View
 */
export class ViewList {
  /** @type {Map<string, View>} */
  #views = new Map();
  #parent;
  #make;

  /**
   * @param {HTMLElement} parent
   * @param {(name: string) => View} make
   */
  constructor(parent, make) {
    this.#parent = parent;
    this.#make = make;
  }

  /**
   * @param {string[]} names
   * @param {(view: View, name: string) => void} update
   */
  show(names, update) {
    for (const [name, view] of this.#views) {
      if (names.includes(name)) continue;
      view.destroy?.();
      view.root.remove();
      this.#views.delete(name);
    }
    names.forEach((name, index) => {
      const view = this.#views.get(name) ?? this.#make(name);
      this.#views.set(name, view);
      const present = this.#parent.children.item(index);
      if (present !== view.root) this.#parent.insertBefore(view.root, present);
      update(view, name);
    });
  }
}
