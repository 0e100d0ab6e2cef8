// The view of any world: the numbers that the world reported, and what the agents chose.
import { chart } from "../chart.js";
import { command } from "../data.js";
import { capital, caption, fill, make, number, section, table } from "../dom.js";
import { fullName, speaker } from "../names.js";
import { roundNow, state } from "../state.js";
import { worldViews } from "../world.js";

function plotSeries(svg, points) {
  const values = points.map(([, value]) => value);
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b), low);
  const plot = chart(svg, { ends: [low, high > low ? high : low + 1] });
  const now = points.filter(([round]) => round === roundNow()).map((point) => plot.dot(...point, { fill: "var(--blue)" }));
  svg.append(...[plot.frame, plot.line(points, { class: "ink", "stroke-width": 2 }), now].flat(Infinity));
}

// Each action is its round, agent, name and target, then four amounts, and any problem.
function choices(actions, firstColumn) {
  const amount = (at) => (action) => action[at] !== null && number(action[at]);
  return actions.length ? table(actions, {
    ...firstColumn,
    Action: ([, , name]) => state.run.texts[name],
    Towards: ([round, , , target]) => target !== null && speaker(target, round),
    Announced: amount(4),
    "Asked for": amount(5),
    Amount: amount(6),
    Payoff: amount(7),
    Problem: (action) => action[8],
  }, { most: 12 }) : caption("No action was taken.");
}

worldViews.actions = ({ actions, series, cutFrom }) => {
  const { run, agent } = state;
  const charts = series.map(([name]) => make("svg", { role: "img", "aria-label": `${run.texts[name]} by round` }));
  const title = ([name, points]) => {
    const now = points.find(([round]) => round === roundNow());
    return `${capital(run.texts[name])}, by round${now ? `. In round ${roundNow()}: ${number(now[1])}` : ""}`;
  };
  const inRound = actions.filter(([round]) => round === roundNow());
  fill("world",
    make("div", { class: "views" }, series.map((each, at) => make("div", {}, caption(title(each)), charts[at]))),
    section("choices", `What the agents chose in round ${roundNow()}`, cutFrom !== null && roundNow() >= cutFrom
      ? caption("This round did not fit on the page.")
      : choices(inRound, { Agent: ([round, by]) => speaker(by, round) })),
    section("own-choices", `What ${fullName(agent)} chose in each round`, choices(actions.filter(([, by]) => by === agent), { Round: ([round]) => round })),
    cutFrom !== null && caption(`Actions from round ${cutFrom} on did not fit on the page. See `, command("export DIR actions"), "."));
  series.forEach(([, points], at) => plotSeries(charts[at], points)); // once each chart has its width
};
