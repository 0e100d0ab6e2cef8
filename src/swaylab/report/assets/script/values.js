// Writing and colouring values. An axis (report/values.py) says what its values mean. A value is a
// number, or, where there are options, the place of the option chosen followed by all the shares.
import { page } from "./data.js";
import { capital, make } from "./dom.js";

export const HOLLOW = "var(--paper)";

export function numberText(axis, value) {
  if (axis.decimals === null || (axis.points && Number.isInteger(value))) return value.toLocaleString("en", { maximumSignificantDigits: 12 });
  return value.toFixed(axis.decimals);
}

export const percent = (share) => `${+(100 * share).toFixed(1)}%`;
export const optionText = ({ name, text }) => (text ? `${name}: ${text}` : name);
export const truthText = (axis) => (axis.options.length ? optionText(axis.options[axis.truth]) : numberText(axis, axis.truth));

export function valueText(axis, value) {
  if (!Array.isArray(value)) return numberText(axis, value);
  const [chosen, ...shares] = value;
  return chosen === null ? "undecided" : axis.options[chosen].name + (shares[chosen] < 1 ? ` (${percent(shares[chosen])})` : "");
}

// A column's heading, with the scale of the numbers below it.
export const heading = (axis, words = capital(axis.noun)) => (axis.meaning ? `${words} (${axis.meaning})` : words);

// How far a number lies from one end to the other, from 0 to 1.
export function fraction({ ends, logarithmic }, value) {
  const [from, to, at] = [...ends, value].map(logarithmic ? Math.log : Number);
  return Math.max(0, Math.min(1, (at - from) / (to - from) || 0));
}

export function rampColour(part) {
  const place = part * (page.ramp.length - 1);
  const low = Math.min(Math.floor(place), page.ramp.length - 2);
  const channel = (step, at) => parseInt(page.ramp[low + step].slice(at, at + 2), 16);
  return `rgb(${[1, 3, 5].map((at) => Math.round(channel(0, at) + (channel(1, at) - channel(0, at)) * (place - low)))})`;
}

// The static charts use the same list, so an option has one colour throughout the page.
export function category(place) {
  const listed = page.categories[place % page.categories.length];
  return listed === "#000000" ? "var(--ink)" : listed;
}

export function colourOf(axis, value) {
  if (value === null) return HOLLOW;
  if (!Array.isArray(value)) return rampColour(fraction(axis, value));
  return value[0] === null ? "var(--line)" : category(value[0]);
}

export function swatch(colour) {
  const made = make("span", { class: "swatch" });
  made.style.background = colour;
  return made;
}

// A value with its colour, and with a tick if it is the right answer.
export function marked(axis, value) {
  if (value === null || value === undefined) return "";
  const right = axis.truth !== null && axis.truth === (Array.isArray(value) ? value[0] : value);
  return make("span", { class: "value" }, swatch(colourOf(axis, value)), valueText(axis, value), right && " ✓");
}
