/**
 * @param {number} ms
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
export function sleep(ms, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve();
    }, ms);
    function abort() {
      clearTimeout(timer);
      reject(signal?.reason);
    }
    signal?.addEventListener("abort", abort, { once: true });
  });
}

/**
 * Doubles with each failure, up to a minute. It is random, so that clients that failed together return apart.
 * @param {number} failures
 * @param {number} [retryAfterMs] What the server asked for, which is the least.
 */
export function backoffMs(failures, retryAfterMs = 0) {
  const ceiling = Math.min(250 * 2 ** failures, 60_000);
  return retryAfterMs + ceiling * (0.5 + Math.random() / 2);
}
