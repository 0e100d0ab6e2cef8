"""A plan allows for the choices that keep a user's world busy, and for its random control."""

import pytest

import swaylab
from swaylab import Offer

TALKING = {"channel": {"generator": "mine"}, "groups": {"all": {"mind": "context", "count": 2}}}


class Always:
    def __init__(self, reply):
        self.reply, self.calls = reply, 0

    def complete(self, request):
        self.calls += 1
        return self.reply


@pytest.mark.parametrize("busiest", ["stay", "quit"])
def test_a_plan_counts_a_users_world_under_the_choices_that_ask_the_most(busiest):
    @swaylab.register("duel")
    class Duel(swaylab.World):
        """It goes on, and asks a further question, only while all make the one choice."""

        def start(self):
            self.ended = False

        def over(self):
            return self.ended

        def step(self, step):
            chosen = step.ask(Offer(each, options=["stay", "quit"]) for each in self.agents)
            self.ended = any(each.action != busiest for each in chosen)
            if not self.ended:
                step.ask([Offer(0, "Sure?", options=["stay", "quit"])])

    study = swaylab.Study(TALKING | {"duel": {}, "rounds": 6, "seeds": 2})
    model = Always(busiest)
    swaylab.run(study, "out", models={"mine": model})
    assert study.plan(models={"mine": model})["findings"]["cost"]["calls"] == model.calls == 37


GAME = {
    "rounds": 5,
    "channel": {"kind": "exact"},
    "meetings": {},
    "game": {
        "actions": ["J", "F"],
        "payoffs": {"JJ": [8, 8], "JF": [0, 10], "FJ": [10, 0], "FF": [5, 5]},
    },
    "groups": {"all": {"mind": "scripted", "count": 2, "script": "tit-for-tat"}},
}


def test_the_seeds_for_an_effect_are_those_of_the_random_control_if_nothing_else_is_compared():
    pilot = swaylab.run(GAME | {"seeds": 8}, "pilot")
    found = swaylab.Study(GAME).plan(effect=0.1, pilot=pilot)["findings"]["seeds"]
    assert "compared with agents who choose at random" in found["sentences"][0]
    assert found["seeds"] > 2


def test_the_random_control_is_no_part_of_the_family_of_other_comparisons():
    swept = GAME | {"sweep": {"groups.all.script": ["tit-for-tat", "random"]}, "seeds": 8}
    pilot = swaylab.run(swept, "pilot")
    stated = swaylab.Study(swept | {"controls": {"random": True}}).plan(effect=0.1, pilot=pilot)
    assert "allowing for" not in stated["findings"]["seeds"]["sentences"][0]
