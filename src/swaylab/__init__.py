"""Simulate how opinions spread among language-model agents on a network.

The names in `__all__` are public and keep working. Everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from swaylab import telemetry
from swaylab.errors import InputError, StorageError, StudyStopped, SwaylabError

if TYPE_CHECKING:
    from pydantic import Field

    from swaylab import effects, theory
    from swaylab.agent import BeliefAgent
    from swaylab.analysis.findings.base import Analysis
    from swaylab.analysis.measures.history import History
    from swaylab.analysis.measures.measured import Measure
    from swaylab.llm.base import Model, Reply, Request
    from swaylab.numerics.network import Network
    from swaylab.results import Results, load
    from swaylab.sim.actions import Action, Offer, Option
    from swaylab.sim.channels.numeric import NumericChannel as Channel
    from swaylab.sim.conditions import Agenda
    from swaylab.sim.exposures.base import Candidates, Exposure, Occasion
    from swaylab.sim.interventions.base import Intervention, Scene
    from swaylab.sim.minds.numeric import Heard
    from swaylab.sim.minds.numeric import NumericMind as Mind
    from swaylab.sim.worlds.base import World
    from swaylab.sim.worlds.step import Step
    from swaylab.spec.registry import Parameters, Trait, load_plugin, register
    from swaylab.study import Study, bundled_studies, init, new, run
    from swaylab.summary import Summary
    from swaylab.texts import appraise, import_results

telemetry.switch_off()

__all__ = [
    "Action",
    "Agenda",
    "Analysis",
    "BeliefAgent",
    "Candidates",
    "Channel",
    "Exposure",
    "Field",
    "Heard",
    "History",
    "InputError",
    "Intervention",
    "Measure",
    "Mind",
    "Model",
    "Network",
    "Occasion",
    "Offer",
    "Option",
    "Parameters",
    "Reply",
    "Request",
    "Results",
    "Scene",
    "Step",
    "StorageError",
    "Study",
    "StudyStopped",
    "Summary",
    "SwaylabError",
    "Trait",
    "World",
    "appraise",
    "bundled_studies",
    "effects",
    "import_results",
    "init",
    "load",
    "load_plugin",
    "new",
    "register",
    "run",
    "theory",
]

# Imported on first use, so that `swaylab --help` is instant.
_HOMES = {
    "Study": "swaylab.study:Study",
    "run": "swaylab.study:run",
    "init": "swaylab.study:init",
    "new": "swaylab.study:new",
    "bundled_studies": "swaylab.study:bundled_studies",
    "Results": "swaylab.results:Results",
    "load": "swaylab.results:load",
    "Summary": "swaylab.summary:Summary",
    "import_results": "swaylab.texts:import_results",
    "appraise": "swaylab.texts:appraise",
    "BeliefAgent": "swaylab.agent:BeliefAgent",
    "Model": "swaylab.llm.base:Model",
    "Reply": "swaylab.llm.base:Reply",
    "Request": "swaylab.llm.base:Request",
    "register": "swaylab.spec.registry:register",
    "load_plugin": "swaylab.spec.registry:load_plugin",
    "Parameters": "swaylab.spec.registry:Parameters",
    "Trait": "swaylab.spec.registry:Trait",
    "Mind": "swaylab.sim.minds.numeric:NumericMind",
    "Heard": "swaylab.sim.minds.numeric:Heard",
    "Intervention": "swaylab.sim.interventions.base:Intervention",
    "Scene": "swaylab.sim.interventions.base:Scene",
    "Offer": "swaylab.sim.actions:Offer",
    "Option": "swaylab.sim.actions:Option",
    "Action": "swaylab.sim.actions:Action",
    "World": "swaylab.sim.worlds.base:World",
    "Step": "swaylab.sim.worlds.step:Step",
    "Agenda": "swaylab.sim.conditions:Agenda",
    "Exposure": "swaylab.sim.exposures.base:Exposure",
    "Occasion": "swaylab.sim.exposures.base:Occasion",
    "Candidates": "swaylab.sim.exposures.base:Candidates",
    "Channel": "swaylab.sim.channels.numeric:NumericChannel",
    "Analysis": "swaylab.analysis.findings.base:Analysis",
    "History": "swaylab.analysis.measures.history:History",
    "Measure": "swaylab.analysis.measures.measured:Measure",
    "Network": "swaylab.numerics.network:Network",
    "Field": "pydantic:Field",
    "effects": "swaylab.effects",
    "theory": "swaylab.theory",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("swaylab")
    if name in _HOMES:
        return import_module("pkgutil").resolve_name(_HOMES[name])
    raise AttributeError(f"module 'swaylab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
