// The frame of every chart by round. A chart is drawn at the width that it has on the screen, so
// that its labels keep their size on a phone.
import { make } from "./dom.js";
import { roundNow, state, topicNow } from "./state.js";
import { fraction } from "./values.js";

export const LETTER = 8; // pixels; few characters of a label are wider

export const widthOf = (svg) => Math.max(280, Math.round(svg.getBoundingClientRect().width) || 480);
export const marksHere = () => state.run.marks.filter((mark) => mark.topics.includes(topicNow()) && mark.first <= state.run.rounds.at(-1));

// Returns a few round numbers from `low` to `high`, at least `least` apart.
function roundNumbers(low, high, most, least = 0) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = Math.max(least, unit * [1, 2, 2.5, 5, 10].find((each) => (high - low) / (unit * each) <= most && !(least && (unit * each) % 1)));
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, at) => +((first + at) * step).toPrecision(12));
}

// Returns the numbers that are labelled on an axis.
function ticks({ ends: [low, high], logarithmic, points }) {
  if (logarithmic) return roundNumbers(Math.log10(low), Math.log10(high), 6, 1).map((power) => 10 ** power);
  return points ? roundNumbers(low, high, 10, 1) : roundNumbers(low, high, 5);
}

// Sizes an SVG element, and returns where rounds and values lie in it, with its axes as `frame`.
// `axis` needs only its `ends`. `beside` is the room that stays free on the right.
export function chart(svg, axis, { height = 200, beside = 14, unit = "" } = {}) {
  const rising = { ...axis, ends: [...axis.ends].sort((a, b) => a - b) };
  const labels = ticks(rising).map((tick) => [tick, tick.toLocaleString("en", { maximumSignificantDigits: 12 }) + unit]);
  const width = widthOf(svg);
  const [left, right] = [12 + LETTER * Math.max(...labels.map(([, label]) => label.length)), width - beside];
  const [top, bottom] = [24, height - 44];
  const last = state.run.rounds.at(-1);
  const x = (round) => +(left + ((right - left) * round) / Math.max(last, 1)).toFixed(1);
  const y = (value) => +(bottom - (bottom - top) * fraction(rising, value)).toFixed(1);
  const upright = (round, look) => make("line", { x1: x(round), x2: x(round), y1: top, y2: bottom, ...look });
  const centred = (round, at, words, look) => make("text", { x: x(round), y: at, "text-anchor": "middle", ...look }, words);
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  const marks = marksHere();
  const frame = [
    marks.map(({ first, last: until }) => [
      make("rect", { x: x(first), y: top, width: x(Math.min(until, last)) - x(first), height: bottom - top, class: "band", "fill-opacity": 0.1, "stroke-width": 0 }),
      upright(first, { class: "band", "stroke-width": 1.5 }),
    ]),
    [...new Set(marks.map(({ first }) => first))].map((round) => (
      centred(round, top - 8, marks.flatMap(({ first }, at) => (first === round ? [at + 1] : [])).join(","), { class: "strong" }))),
    labels.map(([tick, label]) => [
      make("line", { x1: left, x2: right, y1: y(tick), y2: y(tick), class: "grid" }),
      make("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end", class: "tick" }, label),
    ]),
    (last ? roundNumbers(0, last, Math.max(2, Math.floor((right - left) / 56)), 1) : [0]).map((round) => centred(round, bottom + 20, String(round))),
    centred(Math.max(last, 1) / 2, bottom + 38, "Round"),
    upright(roundNow(), { class: "tie", "stroke-dasharray": "3 3" }),
  ];
  // Points are pairs of a round and a value. The line breaks where a value is null.
  const line = (points, look) => make("path", {
    d: points.map(([round, value], at) => (value === null ? "" : `${(points[at - 1]?.[1] ?? null) === null ? "M" : "L"}${x(round)},${y(value)}l0,0`)).join(""),
    fill: "none", "stroke-linecap": "round", "stroke-linejoin": "round", ...look,
  });
  const dot = (round, value, look) => make("circle", { cx: x(round), cy: y(value), r: 4, ...look });
  return { x, y, left, right, top, bottom, frame, line, dot };
}
