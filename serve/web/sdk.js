export * from "../../clients/javascript/src/index.js";
