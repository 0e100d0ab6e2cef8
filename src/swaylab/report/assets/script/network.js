// The network as it stands in the chosen round, and the key to its colours.
import { LETTER, marksHere, widthOf } from "./chart.js";
import { page } from "./data.js";
import { $, fill, groupBy, hide, make } from "./dom.js";
import { fullName } from "./names.js";
import { jump, measureNow, roundNow, state, valueOf } from "./state.js";
import { category, colourOf, HOLLOW, numberText, optionText, rampColour, swatch, valueText } from "./values.js";

const MOST_ARROWS = 400;
const MOST_LABELS = 40;
const MARGIN = 36; // pixels, which leave room for labels

const levels = () => [...new Set(state.run.columns[state.colour])].filter((level) => level !== null).sort();
const showsVotes = () => !state.colour && state.option < 0 && measureNow()?.axis.options.length > 0;

// An agent's colour in a round, under whatever colouring is chosen.
export function agentColour(agent, round = roundNow()) {
  const { run, colour, option } = state;
  if (colour) return run.columns[colour][agent] === null ? HOLLOW : category(levels().indexOf(run.columns[colour][agent]));
  if (run.starts) return colourOf(run.topics[0], run.starts[agent]);
  if (!measureNow()) return "var(--muted)";
  const value = valueOf(agent, round);
  return option >= 0 && value !== null ? rampColour(value[option + 1]) : colourOf(measureNow().axis, value);
}

// A network that changes is laid out anew in some rounds, and agents move evenly between those.
function positions(width, height) {
  const { layouts, agents } = state.run;
  const [since, from] = layouts.filter(([round]) => round <= roundNow()).pop();
  const [until, to] = layouts.find(([round]) => round > roundNow()) ?? [since + 1, from];
  const along = (roundNow() - since) / (until - since);
  const spans = [Math.min(width, 1.2 * height) - 2 * MARGIN, height - 2 * MARGIN];
  return agents.map((_, agent) => [width, height].map((extent, axis) => (
    +(extent / 2 + spans[axis] * (from[agent][axis] + (to[agent][axis] - from[agent][axis]) * along - 0.5)).toFixed(1))));
}

// Puts each label on a side of its agent where it covers nothing and is nearest to that agent, or else leaves the label out.
function labels(places, radius, width, height) {
  const { run, agent: chosen } = state;
  const taken = places.length > MOST_LABELS ? [] : places.map(([x, y]) => [x - radius, y - radius, x + radius, y + radius]);
  const isFree = ([x0, y0, x1, y1]) => x0 >= 0 && y0 >= 0 && x1 <= width && y1 <= height
    && !taken.some(([left, top, right, bottom]) => x0 < right && left < x1 && y0 < bottom && top < y1);
  const rolesDiffer = places.some((_, agent) => run.cast[agent].role !== run.cast[0].role);
  const labelled = places.length > MOST_LABELS ? [chosen] : new Set([chosen, ...places.keys()]);
  return [...labelled].map((agent) => {
    const { name, id } = run.cast[agent];
    const short = name.endsWith(id) ? id : name;
    const texts = places.length <= 12 || agent === chosen ? [rolesDiffer ? fullName(agent) : name, name, short] : [short];
    const [x, y] = places[agent];
    const outwards = Math.atan2(y - height / 2, x - width / 2);
    for (const text of texts.map((each) => (each.length > 32 ? `${each.slice(0, 31)}…` : each))) {
      const half = (LETTER * text.length) / 2 + 2;
      for (const turn of [0, 1, -1, 2, -2, 3, -3, 4]) {
        const angle = (Math.round(outwards / (Math.PI / 4)) + turn) * (Math.PI / 4);
        const [right, down] = [Math.cos(angle), Math.sin(angle)].map(Math.round);
        const cx = Math.max(half, Math.min(width - half, x + right * (radius + 1 + half)));
        const cy = y + down * (radius + 10);
        const box = [cx - half, cy - 8, cx + half, cy + 8];
        const misleads = places.length <= MOST_LABELS && places.some(([px, py]) => Math.hypot(cx - px, cy - py) < Math.hypot(cx - x, cy - y));
        if (misleads || !isFree(box)) continue;
        taken.push(box);
        return make("text", { x: cx, y: cy + 4, "text-anchor": "middle", class: agent === chosen ? "name strong" : "name" }, text);
      }
    }
    return null;
  });
}

// Sizes an SVG element, and returns functions that draw the network's parts in it.
export function drawing(svg) {
  const { run } = state;
  const width = widthOf(svg);
  const height = Math.min(width, run.agents.length <= 6 ? 280 : 400);
  const radius = Math.max(4, Math.min(14, (0.13 * height) / Math.sqrt(run.agents.length) + 1));
  const places = positions(width, height);
  const drawn = (pairs) => pairs.filter(([from, to]) => Math.max(from, to) < places.length);
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);

  // A confederate is a square, and any other agent is a circle.
  const shape = (agent, reach, look, ...children) => {
    const [x, y] = places[agent];
    const square = { x: x - reach, y: y - reach, width: 2 * reach, height: 2 * reach, rx: 2 };
    return run.agents[agent].confederate ? make("rect", { ...square, ...look }, children) : make("circle", { cx: x, cy: y, r: reach, ...look }, children);
  };
  const node = (agent, colour) => {
    const value = valueOf(agent);
    const outline = agent === state.agent ? { stroke: "var(--ink)", "stroke-width": 3 } : { stroke: "var(--muted)", "stroke-width": 0.7 };
    const title = make("title", {}, fullName(agent), value !== null && `: ${valueText(measureNow().axis, value)}`);
    return shape(agent, radius, { class: "node", fill: colour, ...outline, click: () => jump({ agent }) }, title);
  };
  return {
    lines: (pairs, look) => make("path", { d: drawn(pairs).map(([from, to]) => `M${places[from]}L${places[to]}`).join(""), ...look }),
    arrows: (pairs, colour, size = 1) => drawn(pairs).map(([from, to]) => {
      const turn = (Math.atan2(places[to][1] - places[from][1], places[to][0] - places[from][0]) * 180) / Math.PI;
      return make("path", { d: `M${-radius},0l${-11 * size},${-5 * size}v${10 * size}z`, transform: `translate(${places[to]}) rotate(${turn})`, fill: colour });
    }),
    ring: (agent) => shape(agent, radius + 3.5, { class: "band touched", "fill-opacity": 0, "stroke-width": 2 }),
    nodes: (colourOfAgent) => [places.map((_, agent) => node(agent, colourOfAgent(agent))), labels(places, radius, width, height)],
    inside: (agent, text) => radius >= 6 && make("text", { x: places[agent][0], y: places[agent][1] + 4, "text-anchor": "middle", class: "mark strong" }, text),
  };
}

// Each pair who met in this round.
function meetingPairs() {
  const spoken = state.run.messagesIn(roundNow()).filter(({ meeting }) => meeting !== null);
  const meetings = [...groupBy(spoken, ({ meeting }) => meeting).values()].map((same) => [...new Set(same.map(({ by }) => by))]);
  return meetings.flatMap((members) => members.flatMap((a) => members.filter((b) => b > a).map((b) => [a, b])));
}

// The speakers whose messages reached the chosen agent, or on a platform those whom it follows.
function sources(ties) {
  const { run, agent } = state;
  if (run.world?.replacesHearing) return ties.filter(([, to]) => to === agent).map(([from]) => from);
  const sent = new Set(run.sentTo(roundNow(), agent));
  return [...new Set(run.messagesIn(roundNow()).filter(({ id, delivered }) => delivered && sent.has(id)).map(({ by }) => by))];
}

export function drawNetwork() {
  const { run, agent, frame } = state;
  if ($("ties-view").hidden) return;
  const { lines, arrows, ring, nodes, inside } = drawing($("network"));
  const ties = run.tiesIn(roundNow());
  const touched = marksHere().filter(({ first, last }) => first <= roundNow() && roundNow() <= last).flatMap((mark) => mark.touched);
  const fresh = ties.filter(([, , first]) => first > (run.rounds[frame - 1] ?? 0));
  const pointed = run.directed && ties.length <= MOST_ARROWS ? ties : [];
  const [met, heard] = [meetingPairs(), sources(ties)];
  const voteOf = (each) => measureNow().axis.options[valueOf(each)?.[0]]?.mark;
  fill("network",
    lines(ties, { id: "ties", class: "tie", "stroke-opacity": ties.length > 300 ? 0.15 : 0.3 }),
    arrows(pointed, "var(--muted)", 0.55),
    lines(fresh, { id: "fresh", class: "fresh", "stroke-width": 2 }),
    lines(met, { id: "met", class: "met", "stroke-width": 6, "stroke-opacity": 0.6 }),
    lines(heard.map((from) => [from, agent]), { class: "ink", "stroke-opacity": 0.8, "stroke-width": 2 }),
    [...new Set(touched)].map(ring),
    nodes(agentColour),
    showsVotes() && run.agents.map((_, each) => voteOf(each) && inside(each, voteOf(each))));
  $("lines").textContent = [
    heard.length && `Bold lines join ${run.cast[agent].name} to the agents that it ${run.world?.replacesHearing ? "follows" : "heard"}.`,
    pointed.length && "Arrows point from a speaker to its listener.",
    run.ties.some(([, , first]) => first) && "Blue ties are new.",
    run.meets && "Orange lines join the agents who meet in this round.",
    run.agents.some(({ confederate }) => confederate) && "A square is a confederate, who takes part but counts in no result.",
    !state.colour && measureNow() && !run.starts && run.agents.some((_, each) => valueOf(each) === null) && `A hollow agent has no ${measureNow().axis.noun} in this round.`,
  ].filter(Boolean).join(" ");
}

export function drawLegend() {
  const { run, colour, option } = state;
  const axis = run.starts ? run.topics[0] : measureNow()?.axis;
  const withMark = (each) => (each.mark === each.name ? "" : `[${each.mark}] `) + optionText(each);
  const voted = axis?.options.length > 0 && option < 0;
  const keys = colour ? levels() : voted ? axis.options.map(withMark) : [];
  fill("legend", keys.map((key, at) => make("span", {}, swatch(category(at)), key)));
  hide("scale", !axis || voted || colour);
  if (!axis) return;
  const end = (at) => (option >= 0 ? `${100 * at}% for ${axis.options[option].name}` : (
    axis.poles.length ? `${axis.ends[at]}: ${axis.poles[at]}` : `${axis.noun} ${numberText({ decimals: null }, axis.ends[at])}`));
  $("against").textContent = end(0);
  $("for").textContent = end(1);
  $("ramp").style.background = `linear-gradient(to right, ${page.ramp})`;
}
