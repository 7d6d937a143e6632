/** @import {ClientInfo, FeedEvent} from "./types.js" */

/** @typedef {Pick<Storage, "length" | "key" | "getItem" | "setItem" | "removeItem">} EventStorage */
/** @typedef {{client: ClientInfo, event: FeedEvent}} Entry An event stays with the release that recorded it. */

/**
 * One account's unsent events. Each has a key of its own, so that tabs never overwrite each other's, and storage is
 * synchronous, so that a closing page loses none. What storage refuses is kept in memory.
 */
export class Queue {
  #prefix;
  #storage;
  #capacity;
  /** @type {Map<string, string>} */
  #memory = new Map();
  /** As of the last look, plus what this tab has added since. */
  size = 0;

  /**
   * @param {string} name
   * @param {EventStorage | null} storage
   * @param {number} capacity
   */
  constructor(name, storage, capacity) {
    this.#prefix = `${name} `;
    this.#storage = storage;
    this.#capacity = capacity;
    this.#keys();
  }

  /** @param {Entry} entry */
  add(entry) {
    const key = `${this.#prefix}${entry.event.at} ${entry.event.eventId}`;
    this.#memory.set(key, JSON.stringify(entry));
    try {
      this.#storage?.setItem(key, JSON.stringify(entry));
      if (this.#storage) this.#memory.delete(key);
    } catch {
      // It is full.
    }
    if (++this.size > this.#capacity) this.#keys();
  }

  /**
   * The oldest events, as far as they are from one client. They stay until they are removed.
   * @param {number} limit
   */
  peek(limit) {
    /** @type {{keys: string[], events: FeedEvent[], client?: ClientInfo}} */
    const batch = { keys: [], events: [] };
    for (const key of this.#keys()) {
      const entry = this.#read(key);
      if (!entry) continue;
      batch.client ??= entry.client;
      if (JSON.stringify(entry.client) !== JSON.stringify(batch.client)) break;
      batch.keys.push(key);
      if (batch.events.push(entry.event) >= limit) break;
    }
    return batch;
  }

  /** @param {string[]} keys */
  remove(keys) {
    for (const key of keys) {
      this.#memory.delete(key);
      this.#storage?.removeItem(key);
    }
    this.size = Math.max(0, this.size - keys.length);
  }

  clear() {
    this.remove(this.#keys());
  }

  /** Oldest first. Beyond the capacity, the oldest are dropped. */
  #keys() {
    const stored = Array.from({ length: this.#storage?.length ?? 0 }, (_, n) => this.#storage?.key(n) ?? "");
    const keys = [...stored.filter((key) => key.startsWith(this.#prefix)), ...this.#memory.keys()].sort();
    this.remove(keys.splice(0, keys.length - this.#capacity));
    this.size = keys.length;
    return keys;
  }

  /**
   * @param {string} key
   * @returns {Entry | undefined} Nothing if another tab has just sent it, or if it is damaged.
   */
  #read(key) {
    try {
      const entry = JSON.parse(this.#memory.get(key) ?? this.#storage?.getItem(key) ?? "");
      if (entry.event.eventId) return entry;
    } catch {
      // It is dropped below.
    }
    this.remove([key]);
  }
}

/** Where the user has blocked it, even to look at `localStorage` throws. */
export function pageStorage() {
  try {
    return globalThis.document ? localStorage : null;
  } catch {
    return null;
  }
}
