/** @import {Figures, FiguresQuery} from "../sdk.js" */
import { DAY, HOUR, hour, utcDay } from "./format.js";

const PRELIMINARY_MS = 48 * HOUR;

/** The last few days, up to and with the present: by the hour for two, and else by the UTC day. */
export function periods(/** @type {number} */ days) {
  const step = days > 2 ? DAY : HOUR;
  const first = step * (Math.floor(Date.now() / step) + 1) - days * DAY;
  /** @type {FiguresQuery} */
  const query = { from: new Date(first), granularity: step === DAY ? "day" : "hour" };
  return { step, starts: Array.from({ length: (days * DAY) / step }, (_, n) => first + n * step), query };
}

/**
 * A point for every period, since the API leaves out the empty ones.
 * @param {Figures["series"]} series
 * @param {"reach" | "impressions" | "engagements"} measure
 * @param {ReturnType<typeof periods>} range
 */
export function points(series, measure, { starts, step }) {
  const values = new Map(series.map((point) => [Date.parse(point.start), point[measure]]));
  return starts.map((start) => ({
    label: (step === DAY ? utcDay : hour)(start),
    value: values.get(start) ?? 0,
    preliminary: start + step > Date.now() - PRELIMINARY_MS,
  }));
}
