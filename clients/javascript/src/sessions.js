const IDLE_MS = 5 * 60_000;
const SHORTEST_MS = 1000;
const INPUTS = ["pointerdown", "pointermove", "keydown", "scroll"];

/** A session lasts while the page is visible. Five minutes without input end it, as of the last input. */
export class Sessions {
  #onSession;
  #showing = false;
  /** @type {{at: Date, start: number, lastInput: number} | undefined} */
  #current;

  /**
   * @param {(at: Date, durationMs: number) => void} onSession
   * @param {AbortSignal} signal
   */
  constructor(onSession, signal) {
    this.#onSession = onSession;
    for (const type of INPUTS) addEventListener(type, () => this.#touch(), { capture: true, passive: true, signal });
    this.setShowing(document.visibilityState === "visible");
  }

  /** @param {boolean} showing Whether the page is visible. */
  setShowing(showing) {
    this.#showing = showing;
    if (showing) this.#touch();
    else this.#end();
  }

  #touch() {
    if (!this.#showing) return;
    if (this.#idle()) this.#end();
    const now = performance.now();
    this.#current ??= { at: new Date(), start: now, lastInput: now };
    this.#current.lastInput = now;
  }

  #idle() {
    return this.#current !== undefined && performance.now() - this.#current.lastInput > IDLE_MS;
  }

  #end() {
    if (!this.#current) return;
    const { at, start, lastInput } = this.#current;
    const durationMs = Math.round((this.#idle() ? lastInput : performance.now()) - start);
    this.#current = undefined;
    if (durationMs >= SHORTEST_MS) this.#onSession(at, durationMs);
  }
}
