// What is measured, and how it changed by round: each agent's value, or each option's votes.
import { chart, marksHere } from "./chart.js";
import { page } from "./data.js";
import { $, capital, count, fill, make, section, table } from "./dom.js";
import { speaker } from "./names.js";
import { agentColour } from "./network.js";
import { jump, measureNow, roundNow, state, topicNow, valueOf } from "./state.js";
import { category, colourOf, heading, marked, numberText, truthText } from "./values.js";

const HEIGHT = 340;
const BAR = 60; // pixels, of the longest bar of the distribution
const [GRID_AGENTS, GRID_ROUNDS] = [30, 8]; // at most, for the table of answers by round
let plot = null;

const measuredRounds = () => state.run.rounds.filter((round) => measureNow().summaries[round]);

// The number that is plotted for an agent: its value, or its percentage for the chosen option.
function height(agent, round) {
  const value = valueOf(agent, round);
  return Array.isArray(value) ? 100 * value[state.option + 1] : value;
}

// Says what was asked or discussed, what the numbers mean, and what the right answer is.
export function drawQuestion() {
  const { run } = state;
  const topic = run.topics[topicNow()];
  const axis = measureNow()?.axis ?? topic;
  const line = (label, ...words) => make("p", { class: "asked" }, make("strong", {}, `${label}: `), words);
  const sides = topic.poles[0]?.startsWith("“") && `${topic.poles[1]} versus ${topic.poles[0]}`;
  const question = topic.question || page.lists.tasks.find((task) => task.run === run.run)?.question;
  fill("question",
    (question || sides) && line(question ? "Question" : "Topic", question || sides),
    axis !== topic && line(`Asked in private (${axis.name})`, axis.question, axis.meaning && ` (Answers run from ${axis.meaning}.)`),
    topic.truth !== null && line("Right answer", truthText(topic), " ✓"));
}

function votesByRound() {
  const { axis, summaries } = measureNow();
  const rounds = measuredRounds();
  plot = chart($("paths"), { ends: [0, 100] }, { height: HEIGHT - 60, unit: "%" });
  $("plotted").textContent = `Each option's share of all the ${axis.noun}s, by round`;
  return axis.options.map((_, option) => {
    const points = rounds.map((round) => [round, summaries[round][option]]);
    const right = option === axis.truth;
    // Lines are set slightly apart, or one would hide another that has the same share.
    const apart = { transform: `translate(0,${((option % 5) - Math.min(axis.options.length - 1, 4) / 2) * 1.5})` };
    return [
      plot.line(points, { stroke: category(option), "stroke-width": right ? 4 : 2, ...apart }),
      points.filter(([round]) => rounds.length <= 12 || round === roundNow()).map((point) => plot.dot(...point, { fill: category(option), r: right ? 6 : 4, ...apart })),
    ];
  });
}

// How all the agents who count are distributed in the chosen round.
function bars() {
  const { axis, summaries } = measureNow();
  const counts = summaries[roundNow()] ?? [];
  const thickness = Math.min((plot.bottom - plot.top) / counts.length - 2, 16);
  return [
    counts.map((agents, bin) => {
      const middle = (axis.edges[bin] + axis.edges[bin + 1]) / 2;
      const look = { x: plot.right + 12, y: plot.y(middle) - thickness / 2, height: thickness, width: (BAR * agents) / Math.max(...counts), fill: colourOf(axis, middle) };
      return make("rect", { ...look, class: "bar" }, make("title", {}, count(agents, "agent")));
    }),
    counts.length > 0 && make("text", { x: plot.right + 12, y: plot.bottom + 38 }, "All agents"),
  ];
}

function truthLine(axis) {
  const y = plot.y(axis.truth);
  return [
    make("line", { id: "truth", x1: plot.left, x2: plot.right, y1: y, y2: y, class: "ink", "stroke-dasharray": "6 4", "stroke-width": 1.5 }),
    make("text", { x: plot.left + 6, y: y - 6, class: "name strong" }, `Truth: ${numberText(axis, axis.truth)}`),
  ];
}

function agentsByRound() {
  const { run, agent, option } = state;
  const { axis } = measureNow();
  const rounds = measuredRounds();
  const shares = option >= 0;
  plot = chart($("paths"), shares ? { ends: [0, 100] } : axis, { height: HEIGHT, ...(shares ? { unit: "%" } : { beside: BAR + 14 }) });
  const what = shares ? `share for ${axis.options[option].name}` : heading(axis, axis.noun);
  $("plotted").textContent = `Each agent's ${what}, by round${axis.logarithmic ? ", on a logarithmic scale" : ""}. The bold line is ${run.cast[agent].name}.`;
  const pointsOf = (each) => rounds.map((round) => [round, height(each, round)]);
  const look = run.agents.length > 40 ? { "stroke-width": 1, opacity: 0.55 } : { "stroke-width": 2, opacity: 0.85 };
  const path = (each) => {
    const known = pointsOf(each).filter(([, value]) => value !== null);
    const colour = known.length && agentColour(each, known[0][0]);
    const dots = rounds.length * run.agents.length <= 150 || known.length === 1 ? known : [];
    return colour && [plot.line(pointsOf(each), { stroke: colour, ...look }), dots.map((point) => plot.dot(...point, { fill: colour, r: 3 }))];
  };
  const now = height(agent, roundNow());
  return [
    run.agents.map((_, each) => path(each)),
    plot.line(pointsOf(agent), { class: "ink", "stroke-width": 3 }),
    now !== null && plot.dot(roundNow(), now, { r: 5, fill: agentColour(agent), stroke: "var(--ink)", "stroke-width": 2 }),
    !shares && [bars(), axis.truth !== null && truthLine(axis)],
  ];
}

// A small run's answers are easiest to follow as a table, with a row for each agent.
function answersByRound() {
  const { run } = state;
  const { axis, replies } = measureNow();
  const rounds = measuredRounds();
  const answered = replies || axis.noun !== "opinion";
  if (!answered || !rounds.length || run.agents.length > GRID_AGENTS || rounds.length > GRID_ROUNDS) return null;
  const columns = rounds.map((round) => [`Round ${round}`, (agent) => marked(axis, valueOf(agent, round))]);
  const agents = [...run.agents.keys()].filter((agent) => rounds.some((round) => valueOf(agent, round) !== null));
  return section("answers", `Each agent's ${heading(axis, replies ? `answer to “${axis.name}”` : axis.noun)}`,
    table(agents, { Agent: (agent) => speaker(agent), ...Object.fromEntries(columns) }, { most: 8, isNow: (agent) => agent === state.agent }));
}

export function drawPaths() {
  const measure = measureNow();
  fill("marks", marksHere().map(({ name, kind, first, last, whom }) => make("li", {},
    kind === "fork" ? `The fork, from round ${first}.` : `${name}: ${kind} in rounds ${first} to ${last}, for ${whom}. The agents that it affects have a ring.`)));
  fill("by-round", measure && answersByRound());
  fill("unasked");
  if (!measure) return;
  const { axis, summaries, unasked } = measure;
  const drawn = axis.options.length && state.option < 0 ? votesByRound() : agentsByRound();
  fill("paths", plot.frame, drawn);
  const votes = axis.options.length ? summaries[roundNow()]?.map((share, at) => `${axis.options[at].name} ${share}%`) : null;
  fill("votes", votes && `${capital(axis.noun)}s in round ${roundNow()}: ${votes.join(", ")}.`,
    votes && measure.values[roundNow()].some((value) => value && !value.slice(1).includes(1)) && " An agent votes for the option to which it gives the largest share. That share is in brackets after its vote.");
  if (summaries[roundNow()]) return;
  const known = measuredRounds();
  const reason = unasked.includes(roundNow()) ? "nobody was asked" : "none could be read in the replies";
  fill("unasked", `No agent has ${axis.noun === "vote" ? "a" : "an"} ${axis.noun} in round ${roundNow()}, because ${reason}.`,
    known.length > 0 && known.length <= GRID_ROUNDS && ` See ${known.length > 1 ? "rounds" : "round"} ${known.join(", ")}.`);
}

export function pickPoint(event) {
  const { run } = state;
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform($("paths").getScreenCTM().inverse());
  const nearest = (items, distance) => items.reduce((best, _, at) => (distance(at) < distance(best) ? at : best), 0);
  const frame = nearest(run.rounds, (at) => Math.abs(plot.x(run.rounds[at]) - point.x));
  const gap = (agent) => (height(agent, run.rounds[frame]) === null ? Infinity : Math.abs(plot.y(height(agent, run.rounds[frame])) - point.y));
  jump(measureNow().axis.options.length && state.option < 0 ? { frame } : { frame, agent: nearest(run.agents, gap) });
}
