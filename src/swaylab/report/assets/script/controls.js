// The controls, and the notes on what the page leaves out.
import { command, page } from "./data.js";
import { $, fill, hide, make, number } from "./dom.js";
import { fullName } from "./names.js";
import { pickPoint } from "./paths.js";
import { choose, chooseRun, colourings, measureName, measureNow, orders, roundNow, show, state } from "./state.js";

let timer = null;

function offer(id, choices) {
  fill(id, choices.map(([value, label]) => make("option", { value }, label)));
  $(id).parentElement.hidden = choices.length < 2;
}

function runName({ run, condition, seed = null, task, finished = true }) {
  const seeds = new Set(page.runs.map((each) => each.seed));
  const replicate = [task, seed !== null && seeds.size > 1 && `seed ${seed}`, !finished && "unfinished"].filter(Boolean).join(", ");
  return `${run}${replicate && ` (${replicate})`}${condition && `: ${condition}`}`;
}

function offerForRun() {
  const { run } = state;
  const worded = (measure) => `${measure.replies ? "answers to" : `${measure.axis.noun}s on`} “${measureName(run, measure)}”`;
  offer("measure", run.measures.map((measure, at) => [at, worded(measure)]));
  offer("agent", run.agents.map((_, at) => [at, fullName(at)]));
  offer("colour", colourings(run));
  offer("order", orders(run));
  offer("argument", run.arguments.map(({ name }, at) => [at, name]));
  $("round").parentElement.hidden = run.rounds.length < 2;
  $("round").max = run.rounds.length - 1;
  fill("unfinished", !run.finished && `This run is unfinished. It is stored up to round ${run.played - 1} of ${run.lastRound}.`);
  const gaps = [
    run.agents.length < run.size && `${number(run.agents.length)} of ${number(run.size)} agents (the bars and votes count them all)`,
    run.rounds.length < run.played && `${number(run.rounds.length)} of ${number(run.played)} rounds`,
    run.thinned && "only some of the edges",
  ].filter(Boolean);
  const more = page.whole === run.run ? "No more fits; " : ["For more, use ", command(`report DIR --run ${run.run}`), "; "];
  fill("sampled", gaps.length > 0 && [`For this run, the page holds ${gaps.join(", ")}. `, more, command("export DIR opinions"), " and the other tables have everything."]);
}

// Says which runs, and which parts of a shared address, are not on the page.
function drawHeld() {
  const { run, absent } = state;
  const how = page.lists.tasks.length + page.lists.switches.length ? "beginning with those at the top of the list above" : "chosen to cover the conditions and the range of final opinions";
  const shown = { topic: measureNow()?.axis.name, round: roundNow(), agent: run.cast[state.agent].id };
  const notes = [
    page.runs.length < page.total && `The page holds ${page.runs.length} of ${number(page.total)} runs, ${how}. `,
    page.conditions.length < page.conditionCount && `It lists ${number(page.conditions.length)} of ${number(page.conditionCount)} conditions. `,
    absent !== null && `Run ${absent} is not among them, so run ${run.run} is shown. `,
    ...state.lacking.map(([name, value]) => `The page has no ${name} ${value} of this run, so ${name} ${shown[name]} is shown. `),
  ].filter(Boolean);
  const wanted = /^\d+$/.test(absent) ? absent : state.lacking.length ? run.run : page.absent ?? run.run;
  fill("held", notes.length > 0 && [notes, command(`report DIR --run ${wanted}`), " draws that run in full."]);
}

export function drawControls(changed) {
  const { run } = state;
  if (changed("run")) offerForRun();
  if (changed("run", "measure")) {
    const options = measureNow()?.replies ? [] : measureNow()?.axis.options ?? [];
    offer("option", [[-1, "votes for all"], ...options.map(({ name }, at) => [at, `shares for ${name}`])]);
  }
  for (const name of ["measure", "option", "agent", "colour", "argument", "order", "search"]) {
    if ($(name).value !== String(state[name])) $(name).value = state[name];
  }
  $("run").value = run.run;
  $("order").disabled = Boolean(state.search);
  $("round").value = state.frame;
  $("round").setAttribute("aria-valuetext", roundNow());
  $("at").textContent = `Round ${roundNow()}`;
  $("viewing").textContent = `Run ${runName(run)}; round ${roundNow()}.`;
  drawHeld();
}

function togglePlay() {
  const last = () => state.run.rounds.length - 1;
  const starting = timer === null;
  clearInterval(timer);
  timer = null;
  $("play").textContent = starting ? "Pause" : "Play";
  choose(starting && state.frame === last() ? { frame: 0 } : {});
  if (starting) timer = setInterval(() => (state.frame < last() ? show({ frame: state.frame + 1 }) : togglePlay()), Math.max(120, Math.min(700, 8000 / last())));
}

export function connectControls() {
  const held = new Set(page.runs.map(({ condition }) => condition));
  const unheld = page.conditions.filter(([name]) => !held.has(name)).map(([name, run]) => [run, `${runName({ run, condition: name })} (not on this page)`]);
  offer("run", [...page.runs.map((run) => [run.run, runName(run)]), ...unheld]);
  const on = (id, kind, act) => $(id).addEventListener(kind, (event) => act(event.target.value, event));
  on("run", "change", chooseRun);
  on("measure", "change", (value) => choose({ measure: +value, option: -1 }));
  for (const name of ["option", "agent", "argument"]) on(name, "change", (value) => choose({ [name]: +value }));
  for (const name of ["colour", "order"]) on(name, "change", (value) => choose({ [name]: value }));
  // Browsers limit how often a page may change its address, so that waits until the slider rests.
  on("round", "input", (value) => show({ frame: +value }));
  on("round", "change", () => choose({}));
  on("search", "input", (search) => choose({ search }));
  on("play", "click", togglePlay);
  on("paths", "click", (_, event) => pickPoint(event));
  on("controls", "submit", (_, event) => event.preventDefault());
  hide("started", false);
}
