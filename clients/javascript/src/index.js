export { Rayfeed } from "./client.js";
export { RayfeedError } from "./errors.js";
export { Listing } from "./listing.js";
export { Tracker } from "./tracker.js";
export * from "./types.js";

/** @typedef {import("./transport.js").ClientOptions} ClientOptions */
/** @typedef {import("./tracker.js").TrackerOptions} TrackerOptions */
