/** The API's problem details, or the lack of any answer. */
export class RayfeedError extends Error {
  name = "RayfeedError";

  /**
   * @param {string} message
   * @param {{code: string, status?: number, retryAfterMs?: number, cause?: unknown}} details
   */
  constructor(message, { code, status = 0, retryAfterMs, cause }) {
    super(message, cause === undefined ? {} : { cause });
    /** The problem's name, such as `invalid-cursor`; `network` if no answer came. */
    this.code = code;
    /** 0 if no answer came. */
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }

  /** Whether the same request may succeed later. */
  get temporary() {
    return this.code === "network" || this.status === 408 || this.status === 429 || this.status >= 500;
  }
}

/**
 * A proxy or a bucket may answer with anything, so the body need not be problem details.
 * @param {Response} response
 */
export async function errorFrom(response) {
  const { status, headers } = response;
  const problem = await response.json().catch(() => null);
  const wait = headers.get("retry-after") ?? "";
  const waitMs = /^\d+$/.test(wait) ? 1000 * Number(wait) : Date.parse(wait) - Date.now();
  return new RayfeedError(String(problem?.detail ?? `The server answered ${status}.`), {
    code: String(problem?.type ?? "http-error").replace(/.*\//, ""),
    status,
    retryAfterMs: waitMs >= 0 ? waitMs : undefined,
  });
}
