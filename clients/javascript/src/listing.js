/** @import {Page} from "./types.js" */

/** @typedef {{cursor?: string | null, signal?: AbortSignal}} PageOptions */

/**
 * A list that is fetched as it is read. `for await` gives its items.
 * @template T
 * @template {Page<T>} [P=Page<T>]
 */
export class Listing {
  #fetchPage;

  /** @param {(options: PageOptions) => Promise<P>} fetchPage */
  constructor(fetchPage) {
    this.#fetchPage = fetchPage;
  }

  /**
   * One page: the first, or that of a cursor.
   * @param {PageOptions} [options]
   */
  page(options = {}) {
    return this.#fetchPage(options);
  }

  /**
   * @param {PageOptions} [options]
   * @returns {AsyncGenerator<P, void>}
   */
  async *pages({ cursor, signal } = {}) {
    do {
      const page = await this.page({ cursor, signal });
      cursor = page.nextCursor;
      yield page;
    } while (cursor);
  }

  /** @returns {AsyncGenerator<T, void>} */
  async *[Symbol.asyncIterator]() {
    for await (const page of this.pages()) yield* page.items;
  }
}
