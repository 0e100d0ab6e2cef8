// How agents and their messages are written, wherever they appear.
import { $, link, make } from "./dom.js";
import { jump, state } from "./state.js";

const LONG = 900; // characters

export function fullName(speaker) {
  const { name, role } = state.run.cast[speaker];
  return role ? `${name} (${role})` : name;
}

// A speaker's name and role. The name of a drawn agent leads to that agent in the given round.
export function speaker(who, round = null) {
  const { cast, agents, rounds } = state.run;
  const click = () => {
    jump({ agent: who, frame: rounds.includes(round) ? rounds.indexOf(round) : state.frame });
    ($("hearing").hidden ? $("world").querySelector("[tabindex]") : $("who")).focus();
  };
  const role = cast[who].role && make("small", { class: "role" }, ` (${cast[who].role})`);
  return [who < agents.length ? link(click, cast[who].name) : cast[who].name, role];
}

// A message's words, and what kept it from being delivered or read. A long message is folded,
// unless `highlighted` is given, which marks the parts of a text that were searched for.
export function wordsOf(message, highlighted = null) {
  if (!message) return "";
  const folded = !highlighted && message.words.length > LONG;
  const words = make("span", { class: message.delivered === 0 ? "undelivered" : "" }, highlighted?.(message.words) ?? message.words);
  words.classList.toggle("long", folded);
  const unfold = ({ target }) => (target.textContent = words.classList.toggle("long") ? "Show the whole message" : "Fold the message");
  return [
    words,
    folded && make("button", { type: "button", class: "role", click: unfold }, "Show the whole message"),
    message.problem && make("span", { class: "problem" }, `${message.words && " "}[${message.problem}]`),
  ];
}
