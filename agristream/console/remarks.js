// What a score says of its own limits.

import { h } from "./dom.js";
import { named } from "./words.js";

export function remarks(flags, notes) {
  const flagged = flags.map(({ input, value, problem, range }) =>
    `${named(input)} ${value}: ${named(problem)}${range ? ` (${range.join("–")})` : ""}`,
  );
  return [...new Set([...flagged, ...notes])].map((text) => h("p.remark", text));
}
