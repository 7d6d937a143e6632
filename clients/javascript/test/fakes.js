import { gunzipSync } from "node:zlib";
import { Rayfeed } from "../src/index.js";

/** A client whose server gives these answers in turn, and then the last one for ever. */
export function served(answers, options) {
  const requests = [];
  async function fetch(url, { headers, body, signal }) {
    const raw = body && Buffer.from(await new Response(body).arrayBuffer());
    const text = new Headers(headers).get("content-encoding") === "gzip" ? gunzipSync(raw) : raw;
    const request = { url: new URL(url), headers, body: text && JSON.parse(text), signal };
    return answers[Math.min(requests.push(request), answers.length) - 1](request);
  }
  return { api: new Rayfeed({ url: "http://rayfeed.test", token: "secret", fetch, ...options }), requests };
}

export const json = (value) => () => Response.json(value);
export const lost = () => Promise.reject(new TypeError("fetch failed"));
export const silent = ({ signal }) => new Promise((_, reject) => (signal.onabort = () => reject(signal.reason)));
export const problem = (status, name, headers) => () =>
  Response.json({ type: `/problems/${name}`, detail: `It is ${name}.` }, { status, headers });

/** Timers fire at once, but for time-outs. The list that is returned gets their delays. */
export function skipWaits(t) {
  const waits = [];
  const real = setTimeout;
  t.mock.method(globalThis, "setTimeout", (work, ms) => waits.push(ms) && real(work, ms < 30_000 ? 0 : ms));
  return waits;
}

export class FakeStorage extends Map {
  room = Infinity;
  get length() {
    return this.size;
  }
  key = (n) => [...this.keys()][n];
  getItem = (key) => this.get(key) ?? null;
  removeItem = (key) => this.delete(key);
  setItem(key, value) {
    if (this.size >= this.room) throw new Error("QuotaExceededError");
    this.set(key, value);
  }
}
