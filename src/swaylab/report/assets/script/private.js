// The chosen agent's notes and private answers, beside what it said in public.
import { chart } from "./chart.js";
import { $, fill, hide, make, table } from "./dom.js";
import { fullName, wordsOf } from "./names.js";
import { roundNow, state, topicNow } from "./state.js";
import { fraction } from "./values.js";

// Plots the agent's answers to a question with a scale, and what was read in its public messages.
function drawGap(questions, said) {
  const { run, agent } = state;
  const topic = run.topics[topicNow()];
  const question = questions.find(({ axis }) => axis.meaning);
  const spoken = topic.poles.length && !run.topicless ? said.filter(({ read }) => read !== null) : [];
  hide("gap", !question || !spoken.length);
  if ($("gap").hidden) return;
  const { axis, values } = question;
  const plot = chart($("gaps"), axis);
  const curve = (points, colour) => [plot.line(points, { stroke: colour, "stroke-width": 2 }), points.map((point) => plot.dot(...point, { fill: colour }))];
  const [low, high] = axis.ends;
  const answers = run.rounds.map((round) => [round, values[round]?.[agent] ?? null]).filter(([, value]) => value !== null);
  $("gapped").textContent = `Blue: this agent’s private answer to “${axis.name}” (${axis.meaning}). Orange: the opinion that a model read in its public messages, drawn from ${topic.poles[0]} at the bottom to ${topic.poles[1]} at the top.`;
  fill("gaps", plot.frame, curve(spoken.map(({ round, read }) => [round, low + (high - low) * fraction(topic, read)]), "var(--mark)"), curve(answers, "var(--blue)"));
}

export function drawPrivate() {
  const { run, agent } = state;
  const isOwn = ({ by, topic }) => by === agent && topic === topicNow();
  const [said, written] = [run.said.filter(isOwn), run.private.filter(isOwn)];
  const questions = run.measures.filter(({ topic, replies }) => topic === topicNow() && replies && Object.values(replies).some((each) => each[agent]));
  hide("inner", !written.length && !questions.length);
  if ($("inner").hidden) return;
  const paragraphs = (lines) => (round) => lines.filter((line) => line.round === round).map((line) => make("p", {},
    line.guests?.length > 0 && `On ${line.guests.map((guest) => run.cast[guest].name).join(", ")}: `, wordsOf(line)));
  const answers = (round) => questions.filter(({ replies }) => replies[round]?.[agent]).map(({ axis, replies }) => make("p", {},
    make("strong", {}, replies[round][agent]), axis.meaning && ` (${axis.meaning})`, ` to “${axis.question || axis.name}”`));
  const rounds = run.rounds.filter((round) => written.some((line) => line.round === round) || questions.some(({ replies }) => replies[round]?.[agent]));
  $("whose").textContent = `${fullName(agent)} in private and in public`;
  drawGap(questions, said);
  fill("private", table(rounds, {
    Round: String,
    Notes: paragraphs(written.filter(({ kind }) => kind === "note")),
    "Private statement": paragraphs(written.filter(({ kind }) => kind === "statement")),
    "Private answers": answers,
    "Said in public": paragraphs(said),
  }, { most: 10, isNow: (round) => round === roundNow() }));
}
