/** @import {Context} from "../session.js" */
import { tabs } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { experiments } from "./experiments.js";
import { health } from "./health.js";
import { models } from "./models.js";
import { product } from "./product.js";
import { quality } from "./quality.js";

const SECTIONS = { Health: health, Product: product, Quality: quality, Models: models, Experiments: experiments };

/** @param {Context} context */
export function consolePage(context, tab = "health") {
  const [name, section] = Object.entries(SECTIONS).find(([name]) => name.toLowerCase() === tab) ?? ["Health", health];
  return h(
    "div",
    { class: "wide" },
    h("header", { class: "bar" }, h("h1", {}, "Console")),
    context.isAdmin
      ? [tabs("#/console", Object.keys(SECTIONS), name.toLowerCase()), section(context)]
      : h("p", { class: "empty" }, "The console needs an admin token."),
  );
}
