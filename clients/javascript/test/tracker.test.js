import assert from "node:assert/strict";
import { test } from "node:test";
import { Tracker } from "../src/index.js";
import { FakeStorage, json, lost, problem, served, skipWaits } from "./fakes.js";

const accepted = json({ rejected: [] });
const postsIn = (requests) => requests.map(({ body }) => body.events.map((event) => event.postId).join(""));

/** Clicks on posts that are named by these letters, a second apart. */
function click(tracker, posts) {
  for (const postId of posts) {
    tracker.record({ type: "engagement", action: "click", postId }, new Date(1000 * postId.charCodeAt(0)));
  }
}

/** What a tracker sends of the events that it finds in storage. */
async function reopen(storage, options) {
  const { api, requests } = served([accepted]);
  assert.ok(await new Tracker(api, { account: "ann", storage, ...options }).close());
  return requests;
}

async function leaveUnsent(storage, posts, options) {
  const tracker = new Tracker(served([lost]).api, { account: "ann", storage, ...options });
  click(tracker, posts);
  assert.equal(await tracker.close(), false);
}

test("a full batch goes out by itself, compressed, and again with the same ids until it is acknowledged", async (t) => {
  const waits = skipWaits(t);
  let arrive;
  const arrived = new Promise((resolve) => (arrive = resolve));
  const failures = [lost, problem(401, "unauthorized"), problem(429, "rate-limited", { "Retry-After": "9" })];
  const { api, requests } = served([...failures, () => accepted(arrive())], { timeoutMs: 0 });
  const tracker = new Tracker(api, { account: "ann", batchSize: 3, flushMs: 10 ** 8 });

  click(tracker, "abc");
  await arrived;
  assert.ok(await tracker.close());

  assert.deepEqual(postsIn(requests), ["abc", "abc", "abc", "abc"]);
  assert.equal(new Set(requests.flatMap(({ body }) => body.events.map((event) => event.eventId))).size, 3);
  assert.equal(requests[0].headers.get("content-encoding"), "gzip");
  assert.ok(waits.at(-1) >= 9000);
});

test("what several tabs leave is sent later, for its own account and as its own release", async () => {
  const storage = new FakeStorage();
  await Promise.all([leaveUnsent(storage, "ac"), leaveUnsent(storage, "bd")]);
  await leaveUnsent(storage, "e", { client: { version: "2" } });
  await leaveUnsent(storage, "x", { account: "ann b" });

  const requests = await reopen(storage, { client: { version: "3" } });

  assert.deepEqual(postsIn(requests), ["abcd", "e"]);
  assert.deepEqual(
    requests.map(({ body }) => body.client.version),
    [undefined, "2"],
  );
  assert.equal(requests[0].headers.get("rayfeed-account"), "ann");
  assert.deepEqual(postsIn(await reopen(storage, { account: "ann b" })), ["x"]);
  assert.equal(storage.size, 0);
});

test("the queue drops its oldest events when it is full, and any that is damaged", async () => {
  const storage = new FakeStorage([["the app's own", "stays"]]);
  await leaveUnsent(storage, "abcde", { capacity: 3 });
  storage.set(storage.key(2), "{");
  assert.deepEqual(postsIn(await reopen(storage)), ["ce"]);
  assert.deepEqual([...storage.values()], ["stays"]);
});

test("events that storage has no room for are sent even so", async () => {
  const { api, requests } = served([accepted]);
  const tracker = new Tracker(api, { account: "ann", storage: Object.assign(new FakeStorage(), { room: 1 }) });
  click(tracker, "abc");
  await tracker.close();
  assert.deepEqual(postsIn(requests), ["abc"]);
});

test("a batch that is too large is split, and one that can never pass does not hold up the rest", async () => {
  const errors = [];
  const answers = [problem(413, "too-large"), problem(422, "invalid-request"), json({ rejected: [{ reason: "No." }] })];
  const { api, requests } = served(answers);
  const tracker = new Tracker(api, { account: "ann", onError: (error) => errors.push(error.code) });
  click(tracker, "abcd");
  assert.ok(await tracker.close());
  assert.deepEqual(postsIn(requests), ["abcd", "ab", "cd"]);
  assert.deepEqual(errors, ["invalid-request", "rejected"]);
});

test("discarded events are never sent, and a closed tracker records none", async () => {
  const storage = new FakeStorage();
  const { api, requests } = served([accepted]);
  const tracker = new Tracker(api, { account: "ann", storage });
  click(tracker, "a");
  await tracker.close({ discard: true });
  click(tracker, "b");
  assert.deepEqual([requests, storage.size], [[], 0]);
});
