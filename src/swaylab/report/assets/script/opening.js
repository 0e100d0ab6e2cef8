// The lists with which the page opens: a survey's ranked messages, who gave way, and the tasks.
import { command, page } from "./data.js";
import { $, capital, caption, count, fill, groupBy, link, make, number, section, table } from "./dom.js";
import { jumpToView } from "./state.js";

const FIRST_TASKS = 6;

// Returns a menu, and below it what `draw` gives for the chosen value. `choices` are pairs of a label and a value.
function withMenu(id, label, choices, draw) {
  const box = make("div", { class: "chosen" }, draw(choices[0][1]));
  const change = (event) => box.replaceChildren(...make("div", {}, draw(choices[event.target.value][1])).childNodes);
  const menu = make("select", { id, change, autocomplete: "off" }, choices.map(([words], at) => make("option", { value: at }, words)));
  return [choices.length > 1 && make("div", { class: "controls" }, make("label", {}, label, menu)), box];
}

// Returns a menu's choices for the rows with each outcome. A choice that would be empty is left out.
function filters(rows, named) {
  const outcomes = [...groupBy(rows.filter(({ outcome }) => outcome), ({ outcome }) => outcome)];
  const choices = [["all", rows], ...named.map(([label, test]) => [label, rows.filter(test)]), ...outcomes];
  return choices.filter(([, some]) => some.length).map(([label, some]) => [`${label} (${number(some.length)})`, some]);
}

// A row's name leads to its run in the explorer. For a run that is not there, it gives the command.
function toRun({ run, task, topic, id, heardIn }) {
  const held = page.runs.find((each) => each.run === run);
  const name = capital(task || `run ${run}`);
  if (!held) return [name, make("small", { class: "role" }, " ", command(`report DIR --run ${run}`))];
  const click = () => {
    const parts = { run, topic: held.topics.length > 1 ? held.topics[topic]?.name : undefined, agent: id, round: heardIn };
    jumpToView(Object.entries(parts).filter(([, value]) => value !== undefined));
    Object.assign($("explore"), { tabIndex: -1 }).focus();
    $("explorer").scrollIntoView();
  };
  return link(click, name);
}

function tasks(rows) {
  const vote = (end) => (row) => [row[end], row[`${end}Grade`] && make("small", { class: "role" }, ` (${row[`${end}Grade`]})`)];
  const noun = rows.some(({ outcome }) => outcome.startsWith("moved")) ? "estimate" : "vote";
  const repeated = rows.some(({ seed }) => seed !== rows[0].seed);
  const conditions = [...groupBy(rows, ({ condition }) => condition)];
  const opensOn = page.runs.find(({ run }) => run === page.first)?.condition;
  conditions.sort(([a], [b]) => (b === opensOn) - (a === opensOn));
  const list = (some) => table(some, {
    Task: toRun,
    Seed: ({ seed }) => repeated && seed,
    Question: ({ question }) => question,
    "Right answer": ({ truth }) => truth,
    [`First ${noun}`]: vote("first"),
    [`Final ${noun}`]: vote("final"),
    Outcome: ({ outcome, wrong }) => (wrong ? make("strong", {}, outcome) : outcome),
  }, { most: FIRST_TASKS });
  const named = [["went wrong", ({ wrong }) => wrong], ["someone began right, and nobody ended right", ({ lost }) => lost]];
  const ofCondition = (same) => withMenu("task-filter", "Show", filters(same, named), list);
  return section("tasks", `Each task, with its first and final ${noun}`,
    withMenu("task-condition", "Condition", conditions.map(([name, same]) => [name || "the ordinary runs", same]), ofCondition),
    caption(noun === "vote" ? "“A (2)” means that two agents answered A. A vote is right if the commonest answer is right, and tied if the right answer shares the lead. A task went wrong if its final vote is not right. " : "A task went wrong if the mean estimate moved away from the right answer. ", "Choose a task to replay it."));
}

function switches(rows) {
  const list = (some) => table(some, {
    Conversation: toRun,
    Round: ({ round }) => round,
    Agent: ({ agent }) => agent,
    From: ({ from }) => from,
    To: ({ to }) => to,
    Following: ({ following }) => following,
    Outcome: ({ outcome, wrong }) => (wrong ? make("strong", {}, outcome) : outcome),
  }, { most: FIRST_TASKS });
  const agents = [...groupBy(rows, ({ agent }) => agent)].sort(([, a], [, b]) => b.length - a.length).slice(0, 20);
  const named = agents.length > 1 ? agents.map(([name]) => [name, ({ agent }) => agent === name]) : [];
  return section("switches", "Each time that an agent gave way",
    withMenu("switch-filter", "Show", filters(rows, named), list),
    caption("An agent gave way when it changed to an answer that it had just heard from a peer. Choose a conversation to read it."));
}

function ranked({ what, rows, sources, rankedBy }) {
  const cell = (at) => ({ means }) => means[at] && [
    make(sources[at] === rankedBy ? "strong" : "span", {}, means[at].mean),
    make("small", { class: "role" }, ` ${means[at].interval}`),
    make("small", { class: "role" }, ` n = ${number(means[at].n)}`),
  ];
  const wordings = new Set(rows.map(({ message }) => message));
  const real = sources.includes("Real people") ? "" : " All are answers of a model, and none is a real person’s.";
  return [
    wordings.size === 1 && rows[0].message && make("p", { class: "asked" }, `“${rows[0].message}”`),
    table(rows, {
      Rank: (row) => rows.length > 1 && row.rank,
      Condition: ({ condition }) => rows.length > 1 && condition,
      Message: ({ message }) => wordings.size > 1 && message,
      ...Object.fromEntries(sources.map((source, at) => [source, cell(at)])),
    }, { most: 10 }),
    caption(`Each figure is ${what}, with its 95% interval and the number of respondents (n).${real}`, rows.length > 1 && " The ranking follows the figures in bold."),
  ];
}

export function drawOpening() {
  const { lists } = page;
  fill("opening",
    lists.ranked.length > 0 && section("ranked", lists.ranked[0].rows.length > 1 ? "The messages, ranked" : "The answers",
      withMenu("ranked-item", "Question", lists.ranked.map((item) => [item.name, item]), ranked)),
    lists.switches.length > 0 && switches(lists.switches),
    lists.tasks.length > 0 && tasks(lists.tasks),
    (lists.unread > 0 || lists.cut) && caption(`These lists are cut short${lists.unread ? `, and leave out ${count(lists.unread, "run")}` : ""}. `, command("export DIR influence"), " has every agent's first and last answer."));
}
