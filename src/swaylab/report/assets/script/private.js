// The chosen agent's notes and private answers, beside what it said in public.
import { $, make, table } from "./dom.js";
import { state } from "./state.js";

export function drawPrivate() {
  const { run, agent, topic } = state;
  const own = (lines, row) => Map.groupBy(lines.filter((line) => line.by === agent && line.topic === row), (line) => line.round);
  const first = run.topics[topic].first;
  const [said, notes, answers] = [own(run.said, topic), own(run.notes, first), own(run.answers.filter(({ about }) => !about), first)];
  $("inner").hidden = !notes.size && !answers.size;
  const on = (line) => (line.guests?.length ? `On ${line.guests.map((guest) => run.names[guest]).join(", ")}: ` : "");
  const cell = (lines) => lines?.map((line) => make("p", {}, on(line), line.words)) ?? "";
  const rounds = run.rounds.filter((round) => [said, notes, answers].some((each) => each.has(round)));
  const rows = rounds.map((round) => [String(round), cell(notes.get(round)), cell(answers.get(round)), cell(said.get(round))]);
  $("whose").textContent = `Agent ${run.names[agent]} in private and in public`;
  $("private").replaceChildren(...($("inner").hidden ? [] : [table(["Round", "Notes", "Private answers", "Said"], rows)]));
}
