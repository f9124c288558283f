// The dialog that shows a queue's messages, and redrives dead letters.

import { call } from "./api.js";
import { byId, element, setText } from "./dom.js";
import { count } from "./format.js";

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {string} body
 * @property {number} sent_at In milliseconds.
 * @property {string | null} [source_queue]
 * @property {string | null} [cause]
 */

const longestBodyShown = 10_000;

const dialog = /** @type {HTMLDialogElement} */ (byId("browser"));
const note = byId("browser-note");

/** The open dialog's state. An answer that arrives for an earlier one is dropped. */
let view = { queue: "", after: 0, holdsDeadLetters: false };

/** @param {Message} message */
function messageItem({ id, body, sent_at: sentAt, source_queue: source, cause }) {
  const facts = [new Date(sentAt).toLocaleString(), source && `from ${source}`, id].filter(Boolean).join(" · ");
  const rest = body.length - longestBodyShown;
  const text = rest > 0 ? `${body.slice(0, longestBodyShown)}… and ${count(rest)} more characters` : body;
  return element("li", "", element("p", "quiet", facts), cause ? element("p", "bad", cause) : "", element("pre", "", text));
}

async function loadPage() {
  const asked = view;
  const { after } = view;
  const page = await call("GET", "api/queues/peek", { queue: view.queue, limit: "20", after: String(after) });
  if (view !== asked || view.after !== after) return;
  byId("messages").append(...page.messages.map(messageItem));
  byId("more-messages").hidden = page.next === null;
  view.after = page.next;
  const empty = byId("messages").childElementCount === 0;
  byId("redrive").hidden = empty || !view.holdsDeadLetters;
  if (empty && note.textContent === "") setText(note, "This queue is empty.");
}

/** @param {Error} error */
const showError = (error) => setText(note, error.message);

/**
 * @param {string} queue
 * @param {string} remark
 */
function start(queue, remark) {
  view = { ...view, queue, after: 0 };
  setText(byId("browser-title"), queue);
  setText(note, remark);
  byId("messages").replaceChildren();
  byId("redrive").hidden = byId("more-messages").hidden = true;
  loadPage().catch(showError);
}

/**
 * @param {string} queue
 * @param {boolean} holdsDeadLetters
 */
export function browse(queue, holdsDeadLetters) {
  view.holdsDeadLetters = holdsDeadLetters;
  start(queue, "");
  dialog.showModal();
}

async function redriveAll() {
  const asked = view;
  const { queue } = view;
  if (!confirm(`Send every message in ${queue} back to the queue that it came from?`)) return;
  byId("browser-close").focus();
  byId("redrive").hidden = true;
  /** @type {import("./api.js").Redrive} */
  let redrive = await call("POST", "api/queues/redrive", { queue });
  const progress = () => `${count(redrive.moved)} of ${count(redrive.total)}`;
  while (view === asked && redrive.state === "running") {
    setText(note, `Redriving: ${progress()}…`);
    await new Promise((resolve) => setTimeout(resolve, 300));
    redrive = (await call("GET", "api/queues", { queue })).queues[0].redrive;
  }
  if (view !== asked) return;
  if (redrive.state === "completed") start(queue, `Redrove ${progress()}.`);
  else start(queue, `The redrive stopped at ${progress()}: ${redrive.failure || redrive.state}`);
}

byId("browser-close").addEventListener("click", () => dialog.close());
byId("more-messages").addEventListener("click", () => loadPage().catch(showError));
byId("redrive").addEventListener("click", () => redriveAll().catch(showError));
