// The view of a social platform: the chosen user's timeline, and the chosen post's chain of reposts.
import { command, quoted } from "../data.js";
import { $, caption, fill, groupBy, make, number, section, table } from "../dom.js";
import { fullName, speaker } from "../names.js";
import { jump, roundNow, state } from "../state.js";
import { heading, marked } from "../values.js";
import { worldViews } from "../world.js";

const DEEPEST_REPOST = 8;
const DEEDS = { post: "wrote a post", repost: "reposted a post", reply: "replied to a post", nothing: "did nothing", follow: "followed", "not follow": "chose not to follow", unfollow: "unfollowed" };

function postAt(place) {
  const [author, round, text, opinion, parent, reposts, chain] = state.run.world.posts[place];
  return { place, author, round, words: state.run.texts[text] ?? "", opinion, parent, reposts, chain };
}

// A table of posts, in which the number of reposts is a button that opens the post's chain.
function postTable(places, deedOn = () => "") {
  const { run } = state;
  const chainButton = ({ place, reposts }) => {
    const click = () => {
      jump({ item: String(place) });
      $("chain").focus();
    };
    return make("button", { type: "button", class: "chain", "aria-label": `Show the ${reposts} reposts`, click }, number(reposts));
  };
  return table(places.map(postAt), {
    Author: ({ author }) => speaker(author),
    Round: ({ round }) => round,
    Said: ({ parent, words }) => [parent !== null && `(In reply to ${run.cast[postAt(parent).author].name}) `, words],
    [heading(run.topics[0], "Read as")]: ({ opinion }) => !run.topicless && marked(run.topics[0], opinion),
    "Reposts in all": chainButton,
    "This user": ({ place }) => deedOn(place),
  }, { most: 12 });
}

// The user's latest visit up to the chosen round, or else its first visit that the page holds.
function timeline({ visits, complete }) {
  const { run, agent } = state;
  const who = run.agents[agent];
  const user = fullName(agent);
  const visit = visits[agent].findLast(([round]) => round <= roundNow()) ?? visits[agent][0];
  const rest = !complete[agent] && caption("Not all of this user's visits fit on the page. See ", command(`explain DIR --run ${run.run} --agent ${quoted(run.cast[agent].id)}`), ".");
  if (!visit) return section("timeline", `The timeline of ${user}`, rest || caption("This user was never active."));
  const [round, seen, actions] = visit;
  const deeds = actions.map(([action, , other]) => [DEEDS[action] ?? "gave a reply that could not be read", other !== null && fullName(other)].filter(Boolean).join(" "));
  const written = actions.filter(([action, post]) => action === "post" && post !== null).map(([, post]) => post);
  const deedOn = (place) => ({ repost: "reposted it", reply: "replied to it", post: "wrote it" })[actions.find(([, post]) => post === place)?.[0]];
  return section("timeline", `The timeline of ${user} in round ${round}`,
    who.persona && caption(`Persona: ${who.persona}`),
    caption(`${seen.length ? "" : "The timeline was empty. "}The user ${deeds.join(", and ")}.`),
    seen.length + written.length > 0 && postTable([...seen, ...written], deedOn),
    rest);
}

// Each repost is indented under the followed user from whom the reposter got the post.
function chainOfReposts(place) {
  const { author, round, words, reposts, chain } = postAt(place);
  const bySource = groupBy(chain, ([, , source]) => source);
  const rows = (repost, depth) => {
    const [when, user, source] = repost;
    const name = make("span", depth ? { class: "reply" } : {}, speaker(user));
    name.style.marginLeft = `${Math.min(depth, DEEPEST_REPOST) * 10}px`;
    const row = { name, when, through: source === null ? "a recommendation" : `following ${state.run.cast[source].name}` };
    return [row, ...(bySource.get(user) ?? []).flatMap((next) => rows(next, depth + 1))];
  };
  const roots = chain.filter(([, , source]) => source === null || source === author);
  const held = chain.length < reposts ? ` The first ${number(chain.length)} are shown.` : "";
  return section("chain", `The chain of reposts of a post by ${fullName(author)} in round ${round}`,
    words && make("p", {}, `“${words}”`),
    caption(`It was reposted ${reposts === 1 ? "once" : `${number(reposts)} times`}.${held}`),
    chain.length > 0 && table(roots.flatMap((root) => rows(root, 0)), {
      "Reposted by": ({ name }) => name,
      Round: ({ when }) => when,
      "Seen through": ({ through }) => through,
    }));
}

worldViews.platform = (world) => {
  const chosen = /^\d+$/.test(state.item) && +state.item < world.posts.length ? +state.item : world.top[0];
  fill("world",
    timeline(world),
    world.top.length > 0 && section("popular", "The most reposted posts", postTable(world.top)),
    chosen !== undefined && chainOfReposts(chosen));
};
