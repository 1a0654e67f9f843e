// Lines, bands and dots on axes that start at zero.

import { svg } from "./dom.js";
import { number } from "./words.js";

const LEFT = 52, RIGHT = 18, TOP = 34, BOTTOM = 46, WIDTH = 760;

function ticks(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 5));
  const step = unit * [1, 2, 5, 10].find((factor) => most / (unit * factor) <= 6);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, n) => n * step);
}

/** `draw` gets the functions that make marks from points, each an [x, y]. */
export function chart({ xMost, yMost, xTitle, yTitle, height, backwards }, draw) {
  const [xs, ys] = [ticks(xMost), ticks(yMost)];
  const across = (value) => (backwards ? 1 - value / xs.at(-1) : value / xs.at(-1));
  const x = (value) => LEFT + across(value) * (WIDTH - LEFT - RIGHT);
  const y = (value) => height - BOTTOM - (value / ys.at(-1)) * (height - TOP - BOTTOM);
  const path = (points) => points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ");
  return svg(
    "svg.chart",
    { viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": `${yTitle}; ${xTitle}` },
    ys.map((value) => [
      svg("line.rule", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) }),
      svg("text.end", { x: LEFT - 8, y: y(value) + 4 }, number(value, 1)),
    ]),
    xs.map((value) => svg("text.middle", { x: x(value), y: height - 26 }, number(value, 1))),
    svg("text.end", { x: WIDTH - RIGHT, y: height - 4 }, xTitle),
    svg("text", { x: 4, y: 16 }, yTitle),
    draw({
      line: (points) => svg("polyline.line", { points: path(points) }),
      band: (low, high) => svg("polygon.band", { points: path([...low, ...high.toReversed()]) }),
      dot: ([a, b], title, classes = "") =>
        svg(`circle.dot${classes}`, { cx: x(a), cy: y(b), r: 4.5 }, svg("title", title)),
    }),
  );
}
