/** @import {Transport} from "./transport.js" */
/** @import {Upload} from "./types.js" */
import { RayfeedError } from "./errors.js";
import { path, retrying } from "./transport.js";
import { sleep } from "./waiting.js";

/**
 * @typedef {object} UploadOptions
 * @property {string} [contentType] Default: the file's own.
 * @property {boolean} [wait] False returns before the file is processed. It can be posted even so.
 * @property {AbortSignal} [signal]
 */

/**
 * @param {Transport} transport
 * @param {Blob} file
 * @param {UploadOptions} options
 * @returns {Promise<Upload>}
 */
export async function upload(transport, file, { contentType = file.type, wait = true, signal }) {
  // Both POSTs are safe to repeat: an upload that was begun twice is swept away.
  const options = { retries: transport.retries, signal };
  const body = { contentType, size: file.size };
  const { mediaId, upload: target } = await transport.request("POST", "/v1/media", { ...options, body });
  const url = nearest(new URL(target.url, transport.url), mediaId, transport.url);
  await retrying(transport.retries, signal, () =>
    transport.fetch(url, { method: target.method, headers: target.headers, body: file, signal }),
  );

  /** @type {Upload} */
  let state = await transport.request("POST", path`/v1/media/${mediaId}/complete`, options);
  for (let pause = 100; wait && state.state === "processing"; pause = Math.min(1.5 * pause, 2000)) {
    await sleep(pause, signal);
    state = await transport.request("GET", path`/v1/media/${mediaId}`, options);
  }
  if (state.state !== "failed") return state;
  throw new RayfeedError(state.error ?? "The file could not be processed.", { code: "media-failed", status: 422 });
}

/**
 * Rayfeed's own upload route is reached as the rest of its API is. Its `PUBLIC_URL` may be another origin than
 * the page's, as 127.0.0.1 is to localhost. A bucket's URLs are signed with other parameters.
 * @param {URL} url
 * @param {string} mediaId
 * @param {string} apiUrl
 */
function nearest(url, mediaId, apiUrl) {
  return url.searchParams.has("signature") ? apiUrl + path`/uploads/${mediaId}` + url.search : url;
}
