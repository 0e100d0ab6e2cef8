// Who the chosen agent is, which messages it got in the chosen round, and what those did to it.
import { marksHere } from "./chart.js";
import { command, page, quoted } from "./data.js";
import { $, caption, fill, groupBy, hide, make, number, table } from "./dom.js";
import { fullName, speaker, wordsOf } from "./names.js";
import { measureNow, roundNow, state, topicNow, valueOf } from "./state.js";
import { heading, marked, numberText, valueText } from "./values.js";

export const payoffOf = ({ payoff }) => (payoff ?? null) !== null && number(payoff);

// The messages that the agent wrote and was sent, with a table for each of its meetings.
function exchanges(sent) {
  const { run, agent } = state;
  const axis = run.topics[topicNow()];
  const earlier = sent.filter((id) => id < roundNow() * page.idsPerRound).map((id) => run.messageOf(id, topicNow()));
  const own = run.messagesIn(roundNow()).filter(({ id, by, topic }) => topic === topicNow() && (by === agent || sent.includes(id)));
  const columns = {
    Speaker: ({ by, round }) => [speaker(by, round), by === agent && make("small", { class: "role" }, " the chosen agent")],
    Said: (message) => wordsOf(message),
    [heading(axis, "Read as")]: ({ read }) => !run.topicless && marked(axis, read),
    Payoff: payoffOf,
    Coded: ({ codes }) => codes,
  };
  return [...groupBy([...earlier.filter(Boolean), ...own], ({ meeting }) => meeting)].map(([meeting, same]) => [
    run.meets && caption(meeting === null ? "Outside any meeting" : `Meeting ${meeting}`),
    table(same, columns, { isNow: ({ by }) => by === agent }),
  ]);
}

// The steps by which messages moved a numeric agent, and the messages that did not count.
function steps(sent) {
  const { run, agent, option } = state;
  const axis = run.topics[topicNow()];
  const { stepwise } = run.agents[agent];
  const taken = run.stepsOf(roundNow(), agent, topicNow()).map((step) => (
    { ...step, message: run.messageOf(roundNow() * page.idsPerRound + step.message, step.via) }));
  const counted = new Set(taken.map(({ message }) => message?.id));
  const idle = sent.filter((id) => !counted.has(id)).map((id) => run.messageOf(id, topicNow())).filter((message) => message && (message.read !== null || !message.delivered));
  const shown = taken.filter((step) => option < 0 || step.option === option);
  // An agent who weighs a round's messages together makes one move on each option.
  const sums = stepwise ? [] : [...groupBy(shown, (step) => step.option).values()].map(([step]) => ({ ...step, message: null, sum: true }));
  const rows = [...shown, ...sums, ...idle.map((message) => ({ message, idle: true }))];
  if (!rows.length) return caption("This agent heard nothing on this topic in this round.");
  // A message makes a step on each option, and is quoted only beside the first.
  const opens = (step) => step.message && (!step.option || option >= 0);
  const moves = (step) => !step.idle && (stepwise || step.sum);
  const titled = (words) => (axis.options.length ? `${words} (share, 0 to 1)` : heading(axis, words));
  const signed = (moved) => `${moved < 0 ? "−" : "+"}${numberText({ decimals: axis.decimals && axis.decimals + 1 }, Math.abs(moved))}`;
  const readAs = ({ idle: unheeded, message, read }) => (unheeded ? marked(axis, message.read) : axis.options.length ? numberText(axis, read) : marked(axis, read));
  return table(rows, {
    Speaker: (step) => (step.sum ? "All together" : opens(step) && speaker(step.message.by, roundNow())),
    Said: (step) => opens(step) && wordsOf(step.message),
    Option: (step) => axis.options[step.option]?.name,
    [titled("Read as")]: (step) => !step.sum && step.read !== null && readAs(step),
    [titled("Before")]: (step) => moves(step) && numberText(axis, step.before),
    "Moved by": (step) => (step.idle ? "did not count" : moves(step) && signed(step.moved)),
    "Through the topic": ({ via, sum }) => !sum && via !== topicNow() && run.topics[via]?.name,
  });
}

function interventions() {
  const { run, agent } = state;
  const axis = run.topics[topicNow()];
  const opinions = run.measures.find(({ topic, replies }) => topic === topicNow() && !replies)?.values;
  const own = marksHere().filter(({ touched }) => touched.includes(agent));
  const sets = run.sets.filter((set) => set.agent === agent && set.topic === topicNow() && [0, 1].includes(set.round - roundNow()));
  return [
    own.filter(({ first, last }) => first <= roundNow() && roundNow() <= last).map(({ name, kind }) => caption(`${name} (${kind}) applies to this agent in this round.`)),
    sets.map(({ round, before }) => {
      const causes = own.filter(({ first }) => first === round).map(({ name }) => name).join(" and ") || "an intervention";
      const [from, to] = [before, opinions?.[round][agent] ?? null].map((value) => (value === null ? "none" : valueText(axis, value)));
      return caption(`As round ${round} began, ${causes} moved it from ${from} to ${to}.`);
    }),
  ];
}

// The agent's value in this round, and the next value that it had.
function change() {
  const { run, agent } = state;
  const next = run.rounds.find((round) => round > roundNow() && valueOf(agent, round) !== null);
  const parts = [roundNow(), next].filter((round) => round !== undefined && valueOf(agent, round) !== null);
  if (!parts.length) return null;
  const { axis, replies } = measureNow();
  const values = parts.map((round, at) => [at > 0 && ", and ", marked(axis, valueOf(agent, round)), ` in round ${round}`]);
  return make("p", { id: "holding" }, `Its ${heading(axis, replies ? `answer to “${axis.name}”` : axis.noun)} was `, values, ".");
}

export function drawHeard() {
  const { run, agent } = state;
  hide("hearing", run.world?.replacesHearing || (run.topicless && !run.said.length));
  if ($("hearing").hidden) return;
  const { persona, traits, model, facts, judged, detailed } = run.agents[agent];
  const sent = run.sentTo(roundNow(), agent);
  const last = run.finished && state.frame === run.rounds.length - 1 && !sent;
  $("who").textContent = `What ${fullName(agent)} ${run.fed ? "got from its feed" : "said and heard"} in round ${roundNow()}`;
  fill("about",
    caption([traits && `Type: ${traits[topicNow()]}.`, model && `Model: ${model}.`, persona && `Persona: ${persona}`].filter(Boolean).join(" ")),
    facts && caption(`Of the task’s hidden facts, it was given: ${facts.map((fact) => `“${fact}”`).join(" ")}`),
    change(),
    page.lists.switches.filter((each) => each.run === run.run && each.id === run.cast[agent].id).map(({ round, from, to, following }) => (
      make("p", {}, `In round ${round}, it gave way to ${following}, and changed from ${from} to ${to}.`))));
  const talk = judged || run.meets || !run.finished ? exchanges(sent ?? []) : [];
  const elsewhere = ["What this agent heard did not fit on the page. See ", command(`explain DIR --run ${run.run} --agent ${quoted(run.cast[agent].id)}`), ", or ", command(`report DIR --run ${run.run}`), "."];
  const moved = !judged && state.frame < run.rounds.length - 1;
  fill("heard",
    interventions(),
    talk,
    !detailed ? caption(elsewhere) : moved && steps(sent ?? []),
    last ? caption("This is the last round, in which nobody listens any more. Go back to see what moved this agent.") : (
      detailed && !moved && !talk.length && caption("This agent said and heard nothing in this round.")));
}
