/** @import {Rayfeed} from "./client.js" */
/** @import {EventStorage} from "./queue.js" */
/** @import {Action, ClientInfo, EventDetails} from "./types.js" */
import { randomId } from "./ids.js";
import { pageStorage, Queue } from "./queue.js";
import { Sender } from "./sender.js";
import { Sessions } from "./sessions.js";
import { Viewability } from "./viewability.js";

/**
 * @typedef {object} TrackerOptions
 * @property {string} account Whose events these are.
 * @property {ClientInfo} [client] Your app's platform, version and country.
 * @property {number} [batchSize] Send once this many wait. Default: 50.
 * @property {number} [flushMs] Send an event within this time. Default: 10,000.
 * @property {number} [capacity] Beyond this many unsent events, the oldest are dropped. Default: 2,000.
 * @property {number} [dwellMs] A view that lasts this long is also a `dwell`. Default: 5,000.
 * @property {string} [rootMargin] Shrinks the screen, as for a fixed header: `-56px 0px 0px`.
 * @property {EventStorage | null} [storage] Default: `localStorage` in a page. Null keeps events in memory.
 * @property {(error: unknown) => void} [onError] Hears of failed attempts, and of events that were refused.
 */

/** @typedef {{postId: string, servedId?: string}} Shown `servedId` is from the feed page that had the post. */

/** Records what one account sees and does, and delivers it. */
export class Tracker {
  #client;
  #batchSize;
  #flushMs;
  #queue;
  #sender;
  #closing = new AbortController();
  /** @type {Viewability | undefined} */
  #viewability;
  /** @type {Sessions | undefined} */
  #sessions;

  /**
   * @param {Rayfeed} api
   * @param {TrackerOptions} options
   */
  constructor(api, options) {
    const { account, storage = pageStorage(), capacity = 2000, onError = () => {} } = options;
    if (!account) throw new TypeError("A tracker needs the `account` whose events it records.");
    this.#client = { ...(globalThis.document && { platform: "web" }), ...options.client };
    this.#batchSize = options.batchSize ?? 50;
    this.#flushMs = options.flushMs ?? 10_000;
    this.#queue = new Queue(`rayfeed.event ${api.url} ${encodeURIComponent(account)}`, storage, capacity);
    // Each request names the account, so the server refuses it if the token has become someone else's.
    this.#sender = new Sender(api.as(account), this.#queue, onError);
    if (this.#queue.size) this.#sender.plan(0);
    if (globalThis.document) this.#watchPage(options);
  }

  /**
   * Records an impression when the element has been viewable. Call what it returns before you discard the element.
   * @param {Element} element
   * @param {Shown} shown
   * @returns {() => void}
   */
  observe(element, { postId, servedId }) {
    if (!globalThis.document) throw new TypeError("Outside a page, measure views yourself and `record` them.");
    this.#viewability?.watch(element, ({ at, dwelt, ...measured }) => {
      this.record({ type: "impression", postId, servedId, ...measured }, at);
      if (dwelt) this.engage("dwell", { postId, servedId });
    });
    return () => this.#viewability?.unwatch(element);
  }

  /**
   * Likes, reposts, replies and show-less that go through the API are recorded without this.
   * @param {Action} action
   * @param {Shown} shown
   */
  engage(action, { postId, servedId }) {
    this.record({ type: "engagement", action, postId, servedId });
  }

  /**
   * @param {EventDetails} details
   * @param {Date} [at]
   */
  record(details, at = new Date()) {
    if (this.#closing.signal.aborted) return;
    this.#queue.add({ client: this.#client, event: { ...details, eventId: randomId(), at: at.toISOString() } });
    this.#sender.plan(this.#queue.size >= this.#batchSize ? 0 : this.#flushMs);
  }

  /** Sends now. It resolves to whether nothing is left, and never rejects. */
  flush() {
    return this.#sender.flush();
  }

  /**
   * Ends the open views and the session, and tries once to send. What is left waits for this account's next tracker.
   * @param {{discard?: boolean}} [options] `discard` forgets the unsent events, as when consent is withdrawn.
   */
  close({ discard = false } = {}) {
    this.#viewability?.stop();
    this.#sessions?.setShowing(false);
    this.#viewability = this.#sessions = undefined;
    this.#closing.abort();
    this.#sender.stop();
    if (discard) this.#queue.clear();
    return this.flush();
  }

  /** @param {TrackerOptions} options */
  #watchPage({ dwellMs = 5000, rootMargin }) {
    const { signal } = this.#closing;
    this.#viewability = new Viewability(dwellMs, rootMargin);
    this.#sessions = new Sessions((at, durationMs) => this.record({ type: "session", durationMs }, at), signal);

    let showing = document.visibilityState === "visible";
    /** @param {Event} event */
    const update = ({ type }) => {
      if (showing === (type !== "pagehide" && document.visibilityState === "visible")) return;
      showing = !showing;
      this.#viewability?.setShowing(showing);
      this.#sessions?.setShowing(showing);
      if (!showing) this.#sender.part();
    };
    document.addEventListener("visibilitychange", update, { signal });
    for (const type of ["pagehide", "pageshow"]) addEventListener(type, update, { signal });
    addEventListener("online", () => this.flush(), { signal });
  }
}
