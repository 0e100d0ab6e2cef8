// One argument's reach, its cascade on the network, and its way to the chosen agent.
import { chart } from "./chart.js";
import { command, quoted } from "./data.js";
import { $, caption, fill, hide, number, table } from "./dom.js";
import { fullName, speaker, wordsOf } from "./names.js";
import { drawing } from "./network.js";
import { roundNow, state } from "./state.js";
import { HOLLOW } from "./values.js";

function drawCascade(spans) {
  const { lines, arrows, nodes } = drawing($("cascade"));
  const begun = spans.filter(({ first }) => first <= roundNow());
  const pairs = (some) => some.filter(({ by }) => by !== null).map(({ by, agent }) => [by, agent]);
  const [passes, later] = [pairs(begun), pairs(spans.filter(({ first }) => first > roundNow()))];
  const colour = (agent) => {
    const own = begun.filter((span) => span.agent === agent);
    return own.some(({ last }) => roundNow() <= last) ? "var(--blue)" : own.length ? "var(--muted)" : HOLLOW;
  };
  fill("cascade",
    lines(state.run.tiesIn(roundNow()), { class: "tie", "stroke-opacity": 0.15 }),
    lines(passes, { id: "passes", class: "fresh", "stroke-width": 2 }),
    lines(later, { class: "tie", "stroke-dasharray": "4 4" }),
    arrows(later, "var(--muted)"),
    arrows(passes, "var(--blue)"),
    nodes(colour));
}

function drawReach() {
  const { run, argument, frame } = state;
  const plot = chart($("reach"), { ends: [0, run.size], points: true }, { height: 260 });
  fill("reach", plot.frame, plot.line(run.rounds.map((round, at) => [round, run.reach[at][argument]]), { class: "fresh", "stroke-width": 2.5 }));
  const { text, name } = run.arguments[argument];
  $("reached").textContent = `In round ${roundNow()}, ${number(run.reach[frame][argument])} of ${number(run.size)} agents knew “${text || name}”. Agents who know the argument are blue, and agents who have forgotten it are grey. Arrows show who passed it to whom. Dashed arrows are in later rounds.`;
}

// The way begins from the last time that the agent had learned the argument by this round, or else
// from the first time that it did.
function drawWay(spans) {
  const { run, agent, argument } = state;
  const { name, topic } = run.arguments[argument];
  const latest = (who, round) => spans.filter((span) => span.agent === who && span.first <= round).pop();
  const own = latest(agent, roundNow()) ?? spans.find((span) => span.agent === agent);
  const way = [];
  let span = own;
  while (span && span.by !== null) {
    way.unshift(span);
    span = latest(span.by, span.first - 1);
  }
  const source = !own ? "never knew it" : own.first ? `came up with it in round ${own.first}` : "knew it from the first round";
  $("way").textContent = way.length ? `How the argument reached ${fullName(agent)}:` : `${fullName(agent)} ${source}.`;
  const origin = way[0]?.by;
  const unexplained = way.length > 0 && !span && run.cast[origin].role !== "broadcast";
  const elsewhere = caption("The earlier steps are not on this page. See ", command(`trace DIR --run ${run.run} --argument ${quoted(name)}`), ".");
  fill("path",
    unexplained && (origin >= run.agents.length ? elsewhere : caption(`${run.cast[origin].name} did not know it then, and only repeated a message that it had just heard.`)),
    way.length > 0 && table(way, {
      Round: ({ first }) => String(first - 1),
      From: ({ by, first }) => speaker(by, first - 1),
      To: (each) => speaker(each.agent, each.first - 1),
      Said: ({ message }) => wordsOf(run.messageOf(message, topic)),
    }));
}

export function drawSpread() {
  hide("spread", !state.run.arguments.length);
  if ($("spread").hidden) return;
  const spans = state.run.known.filter(({ argument }) => argument === state.argument).sort((a, b) => a.first - b.first);
  drawCascade(spans);
  drawReach();
  drawWay(spans);
}
