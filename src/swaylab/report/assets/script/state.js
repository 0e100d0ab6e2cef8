// What is being looked at. It is kept in the address, so that it can be shared and returned to.
import { opened, page } from "./data.js";
import { groupBy, keepingFocus } from "./dom.js";

const SHORT_TALK = 60; // messages; a longer talk is listed one round at a time

export const state = {};
const watchers = [];

export const watch = (draw) => watchers.push(draw);
export const roundNow = () => state.run.rounds[state.frame];
// The opinion or question that is plotted. A run in which nothing was measured has none.
export const measureNow = () => state.run.measures[state.measure];
export const topicNow = () => measureNow()?.topic ?? 0;
export const valueOf = (agent, round = roundNow()) => measureNow()?.values[round]?.[agent] ?? null;

export function measureName(run, { axis, topic, replies }) {
  return replies && run.topics.length > 1 ? `${axis.name} (${run.topics[topic].name})` : axis.name;
}

// The first of each list is the default.
export const colourings = (run) => [
  ["", run.starts ? "starting opinion" : run.measures[0]?.axis.noun ?? "nothing"],
  ...Object.keys(run.columns).map((name) => [name, name]),
];

export function orders(run) {
  const lists = [["all", "all rounds"], ["round", "the chosen round"]];
  if (run.conversing) lists.unshift(["thread", "all rounds, by thread"]);
  return run.said.length > SHORT_TALK && !run.conversing && !run.world?.replacesHearing ? lists.reverse() : lists;
}

// The agent whose value changed most, or else who hears the most speakers, since there is most to see there.
function liveliest(run, measure) {
  const known = Object.values(measure?.values ?? {}).filter((values) => values.some((value) => value !== null));
  const change = (agent) => {
    const [first, last] = [known[0], known.at(-1)].map((values) => values?.[agent] ?? null);
    return first === null || last === null ? 0 : Array.isArray(first) ? +(first[0] !== last[0]) : Math.abs(last - first);
  };
  const ties = groupBy(run.ties, ([, listener]) => listener);
  const interest = run.agents.map(({ detailed, confederate }, agent) => (
    measure ? (detailed && !confederate ? change(agent) : -1) : ties.get(agent)?.length ?? 0));
  return interest.indexOf(Math.max(...interest));
}

// A page opens on the study's outcome, and a log on the first time that an agent gave way.
function defaults(run) {
  const gaveWay = page.lists.switches.find((each) => each.run === run.run);
  const outcome = run.measures.findIndex(({ axis, replies }) => replies && page.outcome?.replace(/^final_/, "").split(".")[0] === axis.name);
  const round = gaveWay?.heardIn ?? (run.world?.replacesHearing ? run.rounds.at(-1) : 0);
  return { measure: Math.max(outcome, 0), agent: run.cast.findIndex(({ id }) => id === gaveWay?.id), frame: Math.max(run.rounds.indexOf(round), 0) };
}

function read(address) {
  const given = (name) => address.get(name) ?? undefined;
  const named = (id) => page.runs.find((each) => String(each.run) === String(id));
  const run = opened(named(given("run")) ?? named(page.first));
  const held = {
    topic: run.measures.map((measure) => measureName(run, measure)),
    round: run.rounds.map(String),
    agent: run.agents.map((_, agent) => run.cast[agent].id),
  };
  const placeOf = (names, name, otherwise) => (names.includes(given(name)) ? names.indexOf(given(name)) : otherwise);
  const oneOf = (choices, name) => (choices.find(([value]) => value === given(name)) ?? choices[0])[0];
  const usual = defaults(run);
  const measure = placeOf(held.topic, "topic", usual.measure);
  return {
    run,
    lacking: Object.keys(held).filter((name) => given(name) !== undefined && !held[name].includes(given(name))).map((name) => [name, given(name)]),
    absent: given("run") !== undefined && !named(given("run")) ? given("run") : null,
    measure,
    option: placeOf(run.measures[measure]?.axis.options.map(({ name }) => name) ?? [], "option", -1), // −1 shows the votes
    agent: placeOf(held.agent, "agent", run.agents[usual.agent] ? usual.agent : liveliest(run, run.measures[measure])),
    frame: placeOf(held.round, "round", usual.frame),
    argument: placeOf(run.arguments.map(({ name }) => name), "argument", 0),
    colour: oneOf(colourings(run), "colour"),
    order: oneOf(orders(run), "order"),
    item: given("item") ?? "", // what is chosen in the view of a world, such as a post
    search: given("search") ?? "",
  };
}

function written() {
  const { run, option, agent, argument, colour, item, search, order } = state;
  const parts = {
    run: String(run.run),
    topic: measureNow() && measureName(run, measureNow()),
    option: measureNow()?.axis.options[option]?.name,
    round: String(roundNow()),
    agent: run.cast[agent].id,
    argument: run.arguments[argument]?.name,
    order: order !== orders(run)[0][0] && order,
    colour,
    item,
    search,
  };
  return new URLSearchParams(Object.entries(parts).filter(([, value]) => value));
}

// Each watcher gets a function that tells whether some parts of the state have changed.
export function show(changes) {
  const before = { ...state };
  Object.assign(state, changes);
  const changed = (...names) => names.some((name) => before[name] !== state[name]);
  keepingFocus(() => watchers.forEach((draw) => draw(changed)));
}

export function choose(changes, how = "replaceState") {
  show({ lacking: [], ...changes });
  // A notebook's frame has no address of its own.
  if (location.protocol !== "about:") history[how](null, "", `#${written()}`);
}

// Unlike a step of the slider, a jump is undone by Back.
export const jump = (changes) => choose(changes, "pushState");
export const jumpToView = (parts) => jump(read(new URLSearchParams(parts)));

// Another run on the same task keeps the view. Another task has its own answers, and starts afresh.
export function chooseRun(id) {
  const address = written();
  const sameTask = page.runs.find(({ run }) => String(run) === id)?.task === state.run.task;
  for (const name of sameTask ? ["item"] : ["item", "topic", "option", "agent", "round"]) address.delete(name);
  address.set("run", id);
  jump({ ...read(address), lacking: [] });
}

export const restore = () => show(read(new URLSearchParams(location.hash.slice(1))));
