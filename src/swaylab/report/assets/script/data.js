// The runs that the page holds. Opinions are whole ten-thousandths, cut and not rounded.
import { $, make } from "./dom.js";

export const page = JSON.parse($("data").textContent);
export const WHOLE = 10000;

export function fixed(value, digits = 2) {
  if (value === null || value === undefined) return "–";
  return (Math.round(value / 10 ** (4 - digits)) / 10 ** digits).toFixed(digits);
}

// With the answer as it was given, if the table had a scale of its own.
export function opinionText(value) {
  const place = (value / WHOLE) * (page.points.length - 1);
  const onPoint = value !== null && page.points.length && Math.abs(place - Math.round(place)) < 0.01;
  return onPoint ? `${page.points[Math.round(place)]} (${fixed(value)})` : fixed(value);
}

export const number = (value) => value.toLocaleString("en");
export const command = (words) => make("code", {}, `swaylab ${words.replace("DIR", () => page.folder)}`);

for (const run of page.runs) {
  run.said = run.said.map(([round, by, topic, text, status, stance, answers, argument]) => (
    { round, by, topic, words: run.texts[text] ?? "", status, stance, answers, argument }));
  const lines = new Map(run.said.map((line) => [`${line.round} ${line.by} ${line.topic}`, line]));
  run.saidBy = (round, by, topic) => lines.get(`${round} ${by} ${topic}`);
  run.tiesIn = (round) => run.ties.filter(([, , first, last]) => first <= round && round <= last);
  run.opinionAt = (frame, topic, by) => run.opinions[frame][topic][by] ?? null;
  run.evidenceAt = (frame, topic, by) => (run.evidence[frame] ?? run.opinions[frame])[topic][by] ?? null;
}
