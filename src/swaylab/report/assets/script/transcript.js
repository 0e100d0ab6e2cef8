// What was said, by round or by thread, and the search of it.
import { command, page } from "./data.js";
import { $, count, fill, groupBy, hide, make, number, table } from "./dom.js";
import { payoffOf } from "./heard.js";
import { speaker, wordsOf } from "./names.js";
import { roundNow, state, topicNow } from "./state.js";
import { heading, marked } from "./values.js";

const FIRST_LINES = 60;
const DEEPEST = 6; // levels of indentation
const PRIVATE = { note: "a private note", statement: "said in private" };

// Returns each message with its depth, followed by the messages that answer it.
function threaded(messages) {
  const listed = new Set(messages.map(({ id }) => id));
  const replies = groupBy(messages, ({ parent }) => (listed.has(parent) ? parent : null));
  const below = (id, depth) => (replies.get(id) ?? []).map((message) => ({ ...message, depth })).reverse();
  const ordered = [];
  const waiting = below(null, 0);
  while (waiting.length) {
    const message = waiting.pop();
    ordered.push(message);
    if (message.id !== undefined) waiting.push(...below(message.id, message.depth + 1));
  }
  return ordered;
}

// Splits a text so that every second part is a match. The notice on a cut text is not searched.
function searched(words) {
  const sought = new RegExp(`(${state.search.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")})`, "iu");
  const notice = words.endsWith(page.cut) ? page.cut : "";
  const parts = words.slice(0, words.length - notice.length).split(sought);
  parts[parts.length - 1] += notice;
  return parts;
}

const highlighted = (words) => searched(words).map((part, at) => (at % 2 ? make("mark", {}, part) : part));

// A search covers every round and topic of the run, and what agents wrote in private.
function listedLines() {
  const { run, search, order } = state;
  const lines = [...run.private, ...run.said].sort((a, b) => a.round - b.round);
  if (search) {
    const found = lines.filter(({ words }) => searched(words).length > 1);
    // A message that was read on several topics is found once.
    return [...groupBy(found, (line) => (line.kind ? line : `${line.id} ${line.text}`)).values()].map(([line]) => line);
  }
  const onTopic = lines.filter(({ topic }) => topic === topicNow());
  if (order === "thread") return threaded(onTopic);
  return order === "round" ? onTopic.filter(({ round }) => round === roundNow()) : onTopic;
}

// Says how many lines were found, and how to find any that the page cannot.
function drawCount(lines) {
  const { run, search, order } = state;
  const unheard = lines.filter(({ kind }) => kind).length;
  const found = count(lines.length - unheard, "message") + (unheard ? ` and ${count(unheard, "private text")}` : "");
  const cut = search ? [...run.said, ...run.private].filter(({ words }) => words.endsWith(page.cut)).length : 0;
  const sampled = run.agents.length < run.size || run.rounds.length < run.played;
  const gaps = [
    sampled && "The page holds only some of this run's agents or rounds. ",
    cut > 0 && `In ${count(cut, "long text")}, only the first ${number(run.cutAt)} characters are searched. `,
  ].filter(Boolean);
  const more = page.whole !== run.run && [command(`report DIR --run ${run.run}`), " puts more of this run on the page, and "];
  fill("hits",
    search && gaps.length > 0 ? `At least ${found}` : found,
    search ? " with this text in this run" : order === "round" && ` in round ${roundNow()}, of ${number(run.said.length)} in the run`,
    gaps.length > 0 && [". ", gaps, more, command("export DIR utterances"), " has every message."]);
}

export function drawTranscript(changed) {
  const { run, search } = state;
  const followsSlider = !search && changed("frame") && (state.order === "round" || run.said.length <= FIRST_LINES);
  if (!followsSlider && !changed("run", "measure", "search", "order")) return;
  hide("talk", !run.said.length && !run.private.length);
  const lines = listedLines();
  const axisOf = ({ topic }) => run.topics[topic];
  const oneScale = lines.every(({ topic }) => run.topics[topic].meaning === run.topics[topicNow()].meaning);
  const titled = (words) => (oneScale ? heading(run.topics[topicNow()], words) : words);
  const said = (line) => {
    const words = make("span", line.depth ? { class: "reply" } : {}, wordsOf(line, search ? highlighted : null));
    words.style.marginLeft = `${Math.min(line.depth ?? 0, DEEPEST) * 10}px`;
    return words;
  };
  const gaveWay = groupBy(page.lists.switches.filter((each) => each.run === run.run), ({ message }) => message);
  drawCount(lines);
  fill("transcript", lines.length > 0 && table(lines, {
    Round: ({ round }) => String(round),
    Topic: (line) => search && run.topics.length > 1 && axisOf(line).name,
    Meeting: ({ meeting }) => meeting,
    Speaker: ({ by, round, kind }) => [speaker(by, round), kind && make("small", { class: "role" }, ` ${PRIVATE[kind]}`)],
    "Replies to": ({ parent, topic }) => (run.conversing || run.world?.replacesHearing) && run.cast[run.messageOf(parent, topic)?.by]?.name,
    Said: said,
    "Told to be": ({ stance }) => stance,
    [titled("Own opinion")]: (line) => !run.topicless && marked(axisOf(line), line.belief),
    [titled("Read as")]: (line) => !run.topicless && marked(axisOf(line), line.read),
    "Gave way to": ({ id }) => gaveWay.get(id)?.[0].following,
    Argument: ({ argument }) => run.arguments[argument]?.name,
    Payoff: payoffOf,
    Coded: ({ codes }) => codes,
  }, { most: FIRST_LINES, isNow: ({ round }) => !search && state.order !== "round" && run.said.length <= FIRST_LINES && round === roundNow() }));
  const headings = $("transcript").querySelector("thead")?.textContent ?? "";
  fill("columns",
    headings.includes("Read as") && `“Read as” is the ${run.topics[topicNow()].noun} that swaylab found in the message. `,
    headings.includes("Coded") && run.coders.map(([name, text]) => `For “${name}”, a model was asked: “${run.texts[text]}” `));
}
