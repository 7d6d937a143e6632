export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

const NOTHING = "–";

/** @param {Intl.NumberFormatOptions} options */
function numbers(options) {
  const { format } = new Intl.NumberFormat(undefined, options);
  return (/** @type {number | null | undefined} */ value) => (value == null ? NOTHING : format(value));
}

/** @param {Intl.DateTimeFormatOptions} options */
function times(options) {
  const { format } = new Intl.DateTimeFormat(undefined, options);
  return (/** @type {string | number | null} */ at) => (at == null ? NOTHING : format(new Date(at)));
}

export const whole = numbers({ maximumFractionDigits: 0 });
export const compact = numbers({ notation: "compact", maximumSignificantDigits: 3 });
export const decimal = numbers({ maximumSignificantDigits: 3 });
export const signed = numbers({ maximumSignificantDigits: 2, signDisplay: "exceptZero" });
export const percent = numbers({ style: "percent", maximumFractionDigits: 1 });
export const utcDay = times({ month: "short", day: "numeric", timeZone: "UTC" });
export const hour = times({ weekday: "short", hour: "numeric" });
export const clock = times({ timeStyle: "medium" });
export const moment = times({ dateStyle: "medium", timeStyle: "short" });

/** @param {number | null | undefined} ms */
export function duration(ms) {
  if (ms == null) return NOTHING;
  if (ms < 1000) return `${decimal(ms)} ms`;
  if (ms < 60_000) return `${decimal(ms / 1000)} s`;
  return ms < HOUR ? `${decimal(ms / 60_000)} min` : `${decimal(ms / HOUR)} h`;
}

/** @param {string} at */
export function age(at) {
  const ms = Date.now() - Date.parse(at);
  if (ms < 60_000) return "now";
  if (ms < HOUR) return `${Math.floor(ms / 60_000)}m`;
  if (ms < DAY) return `${Math.floor(ms / HOUR)}h`;
  return ms < 7 * DAY ? `${Math.floor(ms / DAY)}d` : new Date(at).toLocaleDateString();
}

/** `likeRate` and `like_rate` as "Like rate". */
export function words(/** @type {string} */ name) {
  const spaced = name.replace(/_|(?<=[a-z])(?=[A-Z])/g, " ").toLowerCase();
  return spaced.charAt(0).toUpperCase() + spaced.slice(1);
}
