"""What a study leads with: outcomes, tasks with right answers, and robustness."""

import json
import random
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from conftest import OWN, said, study
from doubles import Talker
from scipy import stats

import swaylab
from swaylab import InputError, Reply, StudyStopped
from swaylab.runner.store.journal import Journal
from swaylab.spec.schema import Tasks
from swaylab.spec.tasks import read_tasks

BOTS = {
    "seeds": 4,
    "network": {"kind": "blocks", "p": 0.6, "p_between": 0},
    "groups.bots": {"count": 3, "opinion": 0, "kappa": "inf"},
    "sweep.groups.bots.count": [0, 3],
}
DEBATE = OWN | {"groups.all": {"count": 3, "mind": "context"}, "rounds": 1}
QUIZ = "question,A,B,C,answer\n" + "".join(f"Is it {n}?,x,y,z,{'ABC'[n % 3]}\n" for n in range(6))


def lead(results):
    return " ".join(results.findings()["findings"]["lead"]["sentences"])


def tasks_of(text, name="tasks.csv", **keys):
    """Each task's question, options and truth, and the study's warnings."""
    Path(name).write_text(text)
    spec = study({"tasks": {"file": name, **keys}})._description
    topics = [settings.topics[0] for settings in spec.settings]
    return [
        (t.question, t.options and list(t.options.values()), t.truth) for t in topics
    ], spec.warnings


def test_bots_whom_nobody_hears_have_no_effect(run):
    results = run(BOTS)
    assert "the number of bots to 3 instead of 0 made no difference" in lead(results)
    assert results.agents(run=4).filter(group="bots")["confederate"].all()
    stated = run(BOTS | {"groups.bots.confederate": False})
    assert stated.measures()["final_mean"][4] < 0.4
    assert stated.contrasts()["effect"][0] == 0
    assert "leave out bots" in lead(stated)


@pytest.mark.parametrize(
    ("keys", "confederates"),
    [
        ({}, 3),
        ({"interventions.it": {"kind": "release", "kappa": 1, "from_round": 2}}, 0),
        ({"sweep.groups.bots.kappa": [4, "inf"]}, 0),
        ({"groups.all.kappa": "inf"}, 0),
        ({"groups.bots.kappa": 1, "interventions.it": {"kind": "commit", "group": "bots"}}, 3),
    ],
)
def test_a_group_that_never_moves_among_others_is_a_confederate(run, keys, confederates):
    results = run({"groups.bots": BOTS["groups.bots"]} | keys)
    assert results.agents(run=results.runs().height - 1)["confederate"].sum() == confederates


def test_the_lead_says_what_was_varied_for_whom_and_how_it_ended(run):
    advert = {"kind": "broadcast", "opinion": 1, "count": 2}
    results = run({"seeds": 3, "interventions.ad": advert, "sweep.groups.all.kappa": [0.5, 2, 8]})
    means = results.measures().group_by("condition", maintain_order=True).agg(pl.mean("final_mean"))
    first, *_ = results.findings()["findings"]["lead"]["sentences"]
    assert "(0 against, 1 for), the mean opinion of 6 agents began at 0.50 and ended at" in first
    assert re.findall(r"(\d\.\d\d) when", first) == [f"{x:.2f}" for x in means["final_mean"]]
    assert re.search("when the stubbornness of all was 0.5, .* it was 2, and .* it was 8.$", first)
    assert str(results).splitlines()[1].startswith("  On “The town")
    assert results.agents(run=0)["treated"].drop_nulls().to_list() == ["ad", "ad"]


def test_the_lead_is_on_the_users_own_scale(run):
    Path("people.csv").write_text("opinion\n1\n2\n6\n")
    told = lead(run({"agents": {"file": "people.csv", "scale": [1, 7]}}))
    assert "(1 against, 7 for)" in told
    assert "3 agents began at 3.00" in told


def test_a_named_outcome_leads_the_contrasts_and_the_power_analysis(run):
    keys = {
        "seeds": 4,
        "network.kind": "erdos-renyi",
        "network.p": 0.5,
        "sweep.belief.gamma": [0.5, 1],
    }
    results = run(keys | {"outcome": "final_sd"})
    assert results.contrasts()["measure"][0] == "final_sd"
    assert "the spread among 6 agents began" in lead(results)
    plan = study(keys | {"outcome": "final_sd"}).plan(effect=0.01, pilot=results)
    assert "in the final spread" in plan["findings"]["seeds"]["sentences"][0]
    for wrong in ("final_sdd", "final_accuracy", "reach.x"):
        with pytest.raises(InputError, match="outcome: this study has no"):
            run({"outcome": wrong})


def test_a_rumour_and_its_fork_lead_with_its_reach_and_say_what_the_debunk_did():
    rumour = swaylab.Study("rumour").set({"channel.kind": "exact"})
    results = swaylab.run(rumour.set({"interventions.lab-report.from_round": 4}), "rumour")
    told = lead(results)
    assert "the claim “illness” spread to a further 83%" in told
    assert "no effect" not in str(results)
    assert re.search(r"moved the mean opinion at once from 0\.\d\d to 0\.\d\d", told)
    fork = results.fork(0, "early", {"interventions.lab-report.from_round": 1})
    learned = [
        r.knowledge().filter(argument="illness").drop_nulls("source").height
        for r in (results, fork)
    ]
    first = fork.contrasts().row(0, named=True)
    assert (first["measure"], first["pairs"]) == ("reach.illness", 5)
    assert first["effect"] == pytest.approx((learned[1] - learned[0]) / 30)


def test_an_own_measure_is_stored_and_compared(run):
    def top(tables):
        assert tables.runs().height == 1
        return tables.opinions(round=4)["opinion"].max()

    keys = {"seeds": 3, "sweep.groups.all.kappa": [1, 8], "outcome": "top"}
    results = swaylab.load(run(keys, measures={"top": top}).folder)
    tops = results.opinions(round=4).group_by("run").agg(pl.max("opinion")).sort("run")["opinion"]
    assert results.measures()["top"].to_list() == tops.to_list()
    assert results.contrasts().select("measure", "effect").row(0) == (
        "top",
        pytest.approx(tops[3] - tops[0]),
    )
    fork = results.fork(1, "fork", {"belief.gamma": 1}, measures={"top": top})
    assert fork.contrasts().filter(key="fork")["measure"][0] == "top"
    with pytest.raises(InputError, match="one of swaylab's"):
        run(measures={"final_mean": top})
    with pytest.raises(StudyStopped, match="returned str"):
        run(measures={"top": lambda tables: "high"})


def test_published_files_of_tasks_are_read_as_they_are(data):
    mmlu, _ = tasks_of((data / "tasks/mmlu-geography.csv").read_text("utf-8"))
    assert len(mmlu) > 190
    assert (len(mmlu[0][1]), mmlu[0][2]) == (4, "B")
    sums, warnings = tasks_of((data / "tasks/gsm8k.jsonl").read_text("utf-8"), "sums.jsonl")
    assert (len(sums), sums[0][2], warnings) == (200, 18, [])


@pytest.mark.parametrize(
    "text",
    [
        "Which one?,x,y,z,A\nAnd now?,u,v,w,C\n",
        "Question;Option A;Option B;Option C;Correct answer\n"
        "Which one?;x;y;z;a\nAnd now?;u;v;w;(C)\n",
        "question,choices,answer\nWhich one?,\"['x', 'y', 'z']\",0\nAnd now?,['u' 'v' 'w'],2\n",
        "question,choices,answer\nWhich one?,x|y|z,1\nAnd now?,u|v|w,3\n",
        "question,options,answer\nWhich one?,A) x; B) y; C) z,x\nAnd now?,u;v;w,W.\n",
        '{"question": "Which one?", "choices": {"text": ["x", "y", "z"]}, "answerKey": "A"}\n'
        '{"question": "And now?", "choices": {"text": ["u", "v", "w"]}, "answerKey": "C"}\n',
    ],
)
def test_options_and_truths_are_read_in_every_usual_spelling(text):
    assert tasks_of(text) == (
        [("Which one?", list("xyz"), "A"), ("And now?", list("uvw"), "C")],
        [],
    )


def test_a_row_without_a_usable_truth_is_named_and_an_unclear_number_refused():
    found, warnings = tasks_of(QUIZ + "Bad?,x,y,z,E\nWorse?,x,y,z,\n")
    assert len(found) == 6
    assert "line 8, line 9" in warnings[0]
    numbers = "question,A,B,C,answer\nWhich one?,2,1,0,1\nAnd now?,1,0,2,2\nOr?,2,1,0,0\n"
    with pytest.raises(InputError, match='truth_as = "text"'):
        tasks_of(numbers)
    assert [task[2] for task in tasks_of(numbers, truth_as="index")[0]] == ["B", "C", "A"]


def test_tasks_are_replicates_and_accuracy_follows_the_rules(run):
    """Agent 0 is right and turns wrong, agent 1 does the reverse, and agent 2 ends unreadable."""

    def reply(request):
        found = re.match(r"Agent (\d) (\d) Is it (\d)", request.prompt)
        if found:
            agent, round_, task = map(int, found.groups())
            shift = [[0, 1, 1], [1, 0, None]][round_][agent]
            return Reply("Hm." if shift is None else f"Answer: {'ABC'[(task + shift) % 3]}", 9, 1)

    Path("quiz.csv").write_text(QUIZ)
    keys = DEBATE | {
        "tasks": "quiz.csv",
        "prompts.revision": "{name} {round} {question}",
        "seeds": 2,
    }
    results = run(keys | {"controls.isolated": True}, Talker(reply))
    names = ["first_accuracy", "final_accuracy", "first_vote", "final_vote", "to_right", "to_wrong"]
    assert results.measures().select(names).unique().rows() == [
        (1 / 3, 1 / 3, 0, 0.5, 1 / 3, 1 / 3)
    ]
    assert results.runs().group_by("condition").agg(pl.n_unique("task"))["task"].to_list() == [6, 6]
    assert set(results.contrasts()["pairs"]) == {6}
    assert "On 6 questions" in lead(results)
    assert "compared with 0% for a vote on the first answers" in lead(results)
    assert "24 first or final answers are unreadable" in said(results, "accuracy")
    assert len(str(results).splitlines()) <= 26
    assert results.report().is_file()


def test_a_larger_sample_of_tasks_extends_a_folder(run):
    Path("quiz.csv").write_text(QUIZ)
    model = Talker()
    few = run(DEBATE | {"tasks": {"file": "quiz.csv", "count": 2}}, model, "out").runs()["task"]
    more = run(DEBATE | {"tasks": {"file": "quiz.csv", "count": 5}}, model, "out").runs()["task"]
    assert set(few) < set(more)
    assert len(model.prompts()) == 5 * 3 * 2


@pytest.mark.slow
def test_the_vote_of_five_guessers_is_right_as_often_as_theory_says(run):
    def reply(request):
        luck = random.Random(request.seed)
        letters = {text: at for at, text in re.findall(r"\b([A-D])\W+([w-z])\b", request.prompt)}
        return letters.get("w" if luck.random() < 0.5 else luck.choice("xyz"))

    Path("quiz.csv").write_text("".join(f"Is it {n}?,w,x,y,z,A\n" for n in range(500)))
    keys = {"tasks": "quiz.csv", "groups.all.count": 5, "rounds": 0, "context.words": 0}
    votes = run(DEBATE | keys, Talker(reply)).measures()["first_vote"]
    assert votes.mean() == pytest.approx(0.673611, abs=3 * votes.std() / 500**0.5)


def test_the_errors_of_real_crowds_and_clinicians_are_as_published(data):
    waves = {"estimates": True, "rounds": ["response_1", "response_2", "response_3"]}
    fields = {"run": "group_number", "agent": "subject_id", "topic": "task", "condition": "network"}
    crowds = swaylab.import_results(data / "people/crowds.csv", "crowds", fields=fields, **waves)
    rows = {row["condition"]: row for row in crowds.findings()["findings"]["accuracy"]["table"]}
    ends = [rows["Decentralized"][f"{end}_scaled_error"] for end in ("first", "final")]
    assert ends == pytest.approx([0.694, 0.623], abs=0.002)


def flipping(effects):
    """A channel whose bias, and so the effect of listening, has each of these signs."""

    @swaylab.register("tilted")
    class Tilted(swaylab.Channel):
        class Params(swaylab.Parameters):
            tilt: float = 0

        def evidence(self, expressed, rng):
            return np.clip(rng.normal(expressed + self.params.tilt, 0.02), 0, 1)

    named = [{"name": f"model {name}", "value": tilt} for name, tilt in effects.items()]
    return {"seeds": 6, "channel.kind": "tilted", "sweep.groups.all.kappa": [50, 1]}, named


def test_robustness_gives_one_verdict_and_a_row_for_each_variant(run):
    keys, models = flipping({"A": 0.1, "B": 0.2, "C": -0.15, "D": 0})
    results = run(keys | {"robustness.channel.tilt": models})
    assert re.search(
        r"is higher in 2 of 4 variants \(.*model A.*model B\) and is lower in 1 of 4 variants "
        r"\(.*model C\), so the effect reverses. .* not statistically significant in 1 variant",
        lead(results),
    )
    table = results.robustness()
    assert table.columns == [*results.contrasts().columns, "variant"]
    assert np.sign(table["effect"][:3]).to_list() == [1, 1, -1]
    results.report()
    assert (results.folder / "figures/specifications.svg").is_file()


def test_an_own_measure_reads_each_run_a_fixed_number_of_times(monkeypatch):
    loads = []
    load = Journal.load
    monkeypatch.setattr(Journal, "load", lambda *given: loads.append(1) or load(*given))
    keys = {"seeds": 30, "groups.all.jitter": 0.1}
    swaylab.run(study(keys), "out", measures={"rows": lambda one: one.opinions().height})
    assert 30 <= len(loads) <= 5 * 30


def test_the_variants_and_their_average_are_one_family_of_tests(run):
    keys, models = flipping({"A": 0.004, "B": 0.008})
    results = run(keys | {"robustness.channel.tilt": models})
    average = results.contrasts().filter(key="groups.all.kappa", measure="final_mean")
    family = pl.concat([results.robustness().drop("variant"), average])
    errors = (family["high"] - family["effect"]) / stats.t.ppf(0.975, 5)
    least = 2 * stats.t.sf((family["effect"] / errors).abs().max(), 5)
    assert family.height == 3
    assert family["p_adjusted"].min() == pytest.approx(3 * least)


def test_a_plain_sweep_never_leads_with_an_average_of_opposite_effects(run):
    keys, models = flipping({"A": 0.1, "B": 0.2, "C": -0.15})
    results = run(keys | {"sweep.channel.tilt": models})
    average = results.contrasts().filter(key="groups.all.kappa")["effect"][0]
    assert "so the effect reverses" in said(results, "contrasts")
    assert f"by {average:.3f}" not in str(results) + said(results, "contrasts")


def test_long_values_get_short_labels_that_differ(run):
    same = "You are a resident of a small town who reads the paper every day and "
    personas = [same + end for end in ("likes trains.", "likes cars.", "likes cars a lot.")]
    results = run({"sweep.groups.all.persona": personas})
    conditions = results.runs()["condition"]
    assert conditions.n_unique() == 3
    assert conditions.str.len_chars().max() < 50
    assert "trains" in conditions[0]
    assert results.runs()["groups.all.persona"].to_list() == personas
    assert results.contrasts(baseline={"persona": personas[1]})["baseline"][0] in conditions[1]


def test_a_measure_that_rests_on_fewer_runs_is_marked(run):
    def rare(tables):
        return 1 if tables.runs()["seed"].item() == 0 else None

    results = run({"seeds": 3, "sweep.belief.gamma": [0.5, 1]}, measures={"rare": rare})
    assert "1.000 (in 1 of 3 runs)" in said(results, "own")
    assert "only 1 seed" not in results.findings().in_full()


def test_a_split_that_makes_no_difference_is_refused(run):
    results = run({"sweep.belief.gamma": [0.5, 1]})
    with pytest.raises(InputError, match="do not differ"):
        results.contrasts(by="generator")
    mixed = run({"sweep.belief.gamma": [0.5, 1], "groups.b": {"count": 2, "generator": "other"}})
    assert "other" in set(mixed.contrasts(by="generator")["group"])


def test_no_camps_are_spoken_of_in_a_consensus(run):
    keys = {"groups.all": {"count": 20, "opinion": [0.45, 0.55]}, "feed.size": 3}
    assert "camps" not in said(run(keys), "echo")


def test_each_run_of_a_fork_is_compared_in_the_last_round_that_it_shares(run):
    original = run({"seeds": 3, "sweep.rounds": [2, 10]})
    advert = {"interventions.ad": {"kind": "broadcast", "opinion": 1, "from_round": 5}}
    fork = original.fork(1, "late", advert)
    effect = fork.contrasts().filter(key="fork")["effect"][0]
    assert effect == pytest.approx(original.contrasts(fork)["effect"][0])
    assert effect > 0.01


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        (
            {"groups.all.mind": "arguments", "conversation.write_arguments": 2}
            | {"interventions.it": {"kind": "broadcast", "opinion": 0}},
            "no effect on argument agents",
        ),
        (
            {"groups.all.mind": "bounded", "interventions.hold": {"kind": "commit", "count": 2}}
            | {"interventions.it": {"kind": "release", "kappa": 1, "from_round": 2}},
            "its kappa has no effect",
        ),
    ],
)
def test_an_intervention_that_cannot_act_on_these_minds_is_named(run, keys, warning):
    assert warning in " ".join(run(keys).findings()["notes"])


def test_a_null_fork_on_the_exact_channel_knows_that_no_model_spoke(run):
    original = run({"groups.all.mind": "context", "controls.isolated": True})
    assert "No language model was used" in said(original.fork(2, "same"), "controls")


def test_a_skipped_topic_is_explained_as_no_opinion(run):
    Path("people.csv").write_text("opinion.a,opinion.b\n0.2,\n0.4,0.9\n")
    topics = [{"name": name, "for": "Yes", "against": "No"} for name in "ab"]
    told = str(run({"agents": "people.csv", "topics": topics}).explain(0))
    assert "no opinion on this" in told
    assert "nan" not in told


@pytest.mark.slow
@pytest.mark.parametrize("name", swaylab.bundled_studies())
def test_no_bundled_study_prints_more_than_thirty_lines(cli, name):
    keys = ["--set", "channel.kind=exact", "--out", "out"]
    size = ["--small"] if "[small]" in swaylab.init(name).read_text("utf-8") else []
    printed = cli("run", name, *size, *keys)
    assert len((printed.out + printed.err).splitlines()) <= 30
    assert len(cli("report", "out", "--all").out) > len(printed.out)
    assert json.dumps(cli("report", "out", "--json")["findings"]["lead"])


def test_many_topics_are_counted_rightly_and_their_figure_says_what_it_leaves_out():
    topics = [{"name": f"t{at}", "options": list("abcdef")} for at in range(30)]
    keys = {"topics": topics, "network": {"kind": "ring"}, "groups": {"all": {"count": 6}}}
    results = swaylab.run(keys | {"channel": {"kind": "exact"}, "seeds": 2, "rounds": 2}, "out")
    printed = str(results)
    named = len(re.findall(r"(?m)^  t\d+: ", printed))
    assert f"… and {30 - named} more." in printed
    assert "other 2 took more" in printed.replace("\n   ", "")
    results.report()
    assert "Only 48 of 180 series are drawn" in Path("out/figures/fixed_point.svg").read_text()


def test_every_sentence_on_an_imports_means_and_spreads_is_on_its_own_scale():
    rows = [(t, a, x) for t, xs in enumerate([(1, 4, 7), (3, 4, 5)]) for a, x in enumerate(xs)]
    pl.DataFrame(rows, ["round", "agent", "opinion"], orient="row").write_csv("t.csv")
    results = swaylab.import_results("t.csv", "out", scale=(1, 7))
    for section in ("lead", "outcome", "consensus"):
        assert "from 2.45 to 0.82" in said(results, section)
    assert "from 4.00 to 4.00" in said(results, "outcome")


def test_those_whom_an_intervention_commits_are_left_out_of_the_answer(run):
    bots = {"kind": "commit", "opinion": 1, "share": 0.5}
    keys = {"groups.all": {"count": 10, "opinion": 0.2, "kappa": 1e6}, "seeds": 3}
    results = run(keys | {"interventions.bots": bots})
    assert "of 5 uncommitted agents began at 0.20 and ended at 0.20" in said(results, "lead")


@pytest.mark.parametrize("header", ["C,B,A", "option_10,option_2,option_1"])
def test_options_follow_their_columns_names_and_not_their_places(header):
    Path("t.csv").write_text(f"answer,{header},question\nA,Bonn,Rome,Paris,Which is French?\n")
    (task,), _ = read_tasks(Path("t.csv"), Tasks(file="t.csv"))
    assert task.options == {"A": "Paris", "B": "Rome", "C": "Bonn"}
