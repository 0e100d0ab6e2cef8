// The network as it stands in the chosen round.
import { colourOf } from "./colours.js";
import { opinionText } from "./data.js";
import { $, make } from "./dom.js";
import { choose, roundNow, state } from "./state.js";

export const placeOf = (agent) => [20 + 400 * state.run.agents[agent].at[0], 20 + 360 * state.run.agents[agent].at[1]];
export const radius = () => Math.max(4, Math.min(14, 52 / Math.sqrt(state.run.agents.length)));

export function lines(pairs, look) {
  const drawn = pairs.filter((pair) => Math.max(pair[0], pair[1]) < state.run.agents.length);
  return make("path", { d: drawn.map(([from, to]) => `M${placeOf(from)}L${placeOf(to)}`).join(""), ...look });
}

export function nodes(fillOf) {
  const { run, topic, frame } = state;
  const labelled = run.agents.length <= 30;
  return run.agents.flatMap((_, agent) => {
    const [cx, cy] = placeOf(agent);
    const chosen = agent === state.agent;
    const look = { cx, cy, r: radius(), fill: fillOf(agent), stroke: chosen ? "var(--ink)" : "var(--muted)", "stroke-width": chosen ? 3 : 0.7 };
    const title = make("title", {}, `Agent ${run.names[agent]}: ${opinionText(run.opinionAt(frame, topic, agent), run.topics[topic])}`);
    const beside = { x: cx + (cx > 220 ? -1 : 1) * (radius() + 4), y: cy + (cy > 200 ? -9 : 19), class: "name", "text-anchor": cx > 220 ? "end" : "start" };
    const label = labelled ? [make("text", beside, run.names[agent].slice(0, 12))] : [];
    return [make("circle", { ...look, click: () => choose({ agent }) }, title), ...label];
  });
}

// Whom the chosen agent was given in this round.
export function delivered() {
  const { run, agent } = state;
  const fed = run.fed[roundNow()];
  return fed ? fed[agent] ?? [] : run.tiesIn(roundNow()).filter(([, to]) => to === agent).map(([from]) => from);
}

export function drawNetwork() {
  const { run, agent, frame } = state;
  const ties = run.tiesIn(roundNow());
  const acting = run.marks.filter((mark) => mark.first <= roundNow() && roundNow() <= mark.last && mark.topics.includes(state.topic));
  const rings = [...new Set(acting.flatMap((mark) => mark.touched))].map((each) => {
    const [x, y] = placeOf(each);
    const reach = radius() + 3.5;
    return make("rect", { x: x - reach, y: y - reach, width: 2 * reach, height: 2 * reach, rx: reach, class: "band touched", "fill-opacity": 0, "stroke-width": 2 });
  });
  $("network").replaceChildren(
    lines(ties, { id: "ties", class: "tie", "stroke-opacity": ties.length > 300 ? 0.15 : 0.4 }),
    lines(delivered().map((from) => [from, agent]), { class: "ink", "stroke-opacity": 0.7, "stroke-width": 1.5 }),
    ...rings,
    ...nodes((each) => colourOf(each, frame)),
  );
}
