/** @import {Rayfeed} from "./client.js" */
/** @import {Queue} from "./queue.js" */
/** @import {Receipt} from "./types.js" */
import { RayfeedError } from "./errors.js";
import { backoffMs } from "./waiting.js";

const LARGEST_BATCH = 500;
// Requests that outlive their page share 64 KB.
const PARTING_BATCH = 100;

/** Sends a queue's events until each is acknowledged. Two tabs may send the same one, and it counts once. */
export class Sender {
  #api;
  #queue;
  #onError;
  #limit = LARGEST_BATCH;
  #failures = 0;
  #stopped = false;
  #sending = Promise.resolve(true);
  /** @type {{due: number, timer: ReturnType<typeof setTimeout>} | undefined} */
  #planned;

  /**
   * @param {Rayfeed} api
   * @param {Queue} queue
   * @param {(error: unknown) => void} onError
   */
  constructor(api, queue, onError) {
    this.#api = api;
    this.#queue = queue;
    this.#onError = onError;
  }

  /**
   * Sends within this time. After a failure, the wait that was chosen then stands.
   * @param {number} ms
   */
  plan(ms) {
    const due = performance.now() + ms;
    if (this.#stopped || (this.#planned && (this.#failures || this.#planned.due <= due))) return;
    this.#cancel();
    this.#planned = { due, timer: setTimeout(() => this.flush(), ms) };
  }

  /** Resolves to whether the queue was emptied. */
  flush() {
    const next = () => this.#sendAll();
    return (this.#sending = this.#sending.then(next, next));
  }

  /** For a page that may be about to close: at once, so without waiting for a turn or for compression. */
  part() {
    this.#send(PARTING_BATCH, true).catch(() => {});
  }

  stop() {
    this.#stopped = true;
    this.#cancel();
  }

  #cancel() {
    clearTimeout(this.#planned?.timer);
    this.#planned = undefined;
  }

  async #sendAll() {
    this.#cancel();
    try {
      while (await this.#send(this.#limit, false)) this.#failures = 0;
      this.#failures = 0;
      return true;
    } catch (error) {
      this.#cancel();
      this.plan(backoffMs(++this.#failures + 1, error instanceof RayfeedError ? error.retryAfterMs : 0));
      this.#onError(error);
      return false;
    }
  }

  /**
   * Resolves to whether there was anything to send.
   * @param {number} limit
   * @param {boolean} parting
   */
  async #send(limit, parting) {
    const { keys, client, events } = this.#queue.peek(limit);
    if (!events.length) return false;
    const batch = { client, events, sentAt: new Date() };
    const request = parting || !globalThis.CompressionStream ? { body: batch } : await gzipped(batch);
    try {
      /** @type {Receipt} */
      const { rejected } = await this.#api.request("POST", "/v1/events", { ...request, keepalive: parting });
      for (const { reason } of rejected) this.#onError(new RayfeedError(reason, { code: "rejected", status: 202 }));
    } catch (error) {
      // Any other failure may pass, even a 401 or a 403: the account's own token may come back.
      if (!(error instanceof RayfeedError && [400, 413, 422].includes(error.status))) throw error;
      if (error.status === 413 && events.length > 1) {
        this.#limit = Math.ceil(events.length / 2);
        return true;
      }
      this.#onError(error);
    }
    this.#queue.remove(keys);
    return true;
  }
}

/** @param {unknown} value */
async function gzipped(value) {
  const stream = new Blob([JSON.stringify(value)]).stream().pipeThrough(new CompressionStream("gzip"));
  return { body: await new Response(stream).blob(), headers: { "Content-Encoding": "gzip" } };
}
