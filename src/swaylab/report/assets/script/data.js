// The runs that the page holds. report/detail.py has already decided who heard which message, and
// has put every value into the user's units, so this file only unpacks and indexes the data.
import { $, groupBy, make } from "./dom.js";

export const page = JSON.parse($("data").textContent);

export const quoted = (word) => (/^[\w.@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
export const command = (words) => make("code", {}, `swaylab ${words.replace("DIR", () => page.folder)}`);

// Turns a table that is stored by column into one object for each row.
function records({ length, same, varying }) {
  const columns = Object.entries(varying);
  return Array.from({ length }, (_, at) => ({ ...same, ...Object.fromEntries(columns.map(([name, cells]) => [name, cells[at]])) }));
}

// Unpacks a run when it is first looked at.
export function opened(run) {
  if (run.messageOf) return run;
  for (const name of ["cast", "messages", "private", "steps", "sets", "known"]) run[name] = records(run[name]);
  for (const line of [...run.messages, ...run.private]) line.words = run.texts[line.text] ?? "";
  for (const message of run.messages) message.round = Math.floor(message.id / page.idsPerRound);
  for (const measure of run.measures) measure.axis ??= run.topics[measure.topic];
  const meetingOf = (message) => message.meeting ?? Number.MAX_SAFE_INTEGER; // a broadcast follows the meetings
  run.messages.sort((a, b) => a.round - b.round || meetingOf(a) - meetingOf(b) || a.turn - b.turn || a.id - b.id);
  const byId = new Map(run.messages.map((message) => [`${message.id} ${message.topic}`, message]));
  const byRound = groupBy(run.messages, (message) => message.round);
  const steps = groupBy(run.steps, (step) => `${step.round} ${step.listener} ${step.topic}`);
  return Object.assign(run, {
    messageOf: (id, topic) => byId.get(`${id} ${topic}`),
    messagesIn: (round) => byRound.get(round) ?? [],
    // The ids of the messages that were sent to an agent, or null if the page does not hold them.
    sentTo: (round, agent) => run.lists[run.heard[round]?.[agent]]?.map((id) => round * page.idsPerRound + id) ?? null,
    stepsOf: (round, agent, topic) => steps.get(`${round} ${agent} ${topic}`) ?? [],
    tiesIn: (round) => run.ties.filter(([, , first, last]) => first <= round && round <= last),
    // The messages that are worth listing, which leaves out bare numbers.
    said: run.messages.filter((message) => message.words || !message.delivered || run.conversing),
    meets: run.messages.some((message) => message.meeting !== null),
  });
}
