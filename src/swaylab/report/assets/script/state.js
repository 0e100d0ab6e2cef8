// What is being looked at. It is kept in the address, so that it can be shared and returned to.
import { page } from "./data.js";

export const state = {};
const watchers = [];

export const watch = (draw) => watchers.push(draw);
export const roundNow = () => state.run.rounds[state.frame];

// An agent who moved far, since there is most to see there.
function liveliest(run) {
  const moved = (agent) => run.agents[agent].detailed * (1 + Math.abs(run.opinions.at(-1)[0][agent] - run.opinions[0][0][agent]));
  return run.agents.reduce((best, _, agent) => (moved(agent) > moved(best) ? agent : best), 0);
}

function read(address) {
  const given = (name) => address.get(name) ?? undefined;
  const placeOf = (names, name, otherwise) => (names.includes(given(name)) ? names.indexOf(given(name)) : otherwise);
  const named = (id) => page.runs.find((each) => String(each.run) === String(id));
  const run = named(given("run")) ?? named(page.first);
  return {
    run,
    absent: given("run") !== undefined && !named(given("run")) ? given("run") : null,
    topic: placeOf(run.topics.map(({ name }) => name), "topic", 0),
    agent: placeOf(run.names.slice(0, run.agents.length), "agent", liveliest(run)),
    frame: placeOf(run.rounds.map(String), "round", 0),
    argument: placeOf(run.arguments.map(({ name }) => name), "argument", 0),
    colour: Object.hasOwn(run.columns, given("colour")) ? given("colour") : "",
    search: given("search") ?? "",
    order: given("order") === "round" ? "round" : "thread",
  };
}

function written() {
  const { run, topic, agent, argument, colour, search, order } = state;
  const parts = { run: run.run, topic: run.topics[topic].name, round: roundNow(), agent: run.names[agent] };
  const more = { argument: run.arguments[argument]?.name, colour, search, order: order === "round" && order };
  return new URLSearchParams([...Object.entries(parts), ...Object.entries(more).filter(([, value]) => value)]);
}

function show(changes) {
  const before = { ...state };
  Object.assign(state, changes);
  const changed = (...names) => names.some((name) => before[name] !== state[name]);
  for (const draw of watchers) draw(changed);
}

export function choose(changes) {
  show(changes);
  // A notebook's frame has no address of its own.
  if (location.protocol !== "about:") history.replaceState(null, "", `#${written()}`);
}

// Another run keeps whatever of the view it has too.
export function chooseRun(id) {
  const address = written();
  address.set("run", id);
  choose(read(address));
}

export const restore = () => show(read(new URLSearchParams(location.hash.slice(1))));
