"""A plan names every model that the rest of a run will call."""

from conftest import CONTEXT, OWN, described

from swaylab.llm.base import Role
from swaylab.runner.counter import CallCounter
from swaylab.runner.counting import Counted, RunCounter
from swaylab.sim.channels.resources import ChannelFiles
from swaylab.sim.loop import Code
from swaylab.sim.population.builder import Builder


def test_a_run_that_goes_on_from_a_later_round_still_needs_the_embedder():
    study = described(OWN | CONTEXT | {"channel.appraiser": "entailing"})
    counter = CallCounter(lambda model: "entail" if model == "entailing" else "generate")
    run = Builder(study.origin).run(study.run_specs[0])
    RunCounter(counter, ChannelFiles(study.origin.base), Code()).count([Counted(run, start=2)])
    assert Role.EMBEDDER in {casting.role for casting in counter.demands}
