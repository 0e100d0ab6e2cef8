"""A results folder, read through its tables."""

import copy
import html
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from swaylab.analysis.compare.conditions import compare, needed, pilot_in
from swaylab.analysis.findings.collect import findings
from swaylab.errors import InputError
from swaylab.io.write import write_csv, write_table
from swaylab.llm.base import Model
from swaylab.llm.local.processor import free_memory
from swaylab.report.tables import stream as tables
from swaylab.runner.store.journal import Journal
from swaylab.sim.exposures.base import Ranking
from swaylab.sim.minds.numeric import UpdateRule
from swaylab.spec.study_spec import plain
from swaylab.summary import Summary
from swaylab.wording import option
from swaylab.workflows.job import Objects
from swaylab.workflows.run import keep_measures

Agent = int | str | None


class Results:
    """Results gives a folder's tables as Polars frames. `docs/results.md` lists the columns.

    Nothing is held open or cached, so a study that is still running can be watched.

    Args:
        folder: A results folder.

    >>> Results(results.folder).opinions().shape
    (60, 6)
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).resolve()
        self._named = Path(folder)  # as messages name it
        self._only: int | None = None  # the one run that its tables hold
        Journal(self._named).close()

    def runs(self, *, run: int | None = None) -> pl.DataFrame:
        """Return a row for each run: its condition, seed, status, and swept and drawn keys.

        Args:
            run: Only this run.

        >>> results.runs().select("run", "seed", "status").rows()
        [(0, 0, 'done')]
        """
        return self._table("runs", run)

    def agents(self, *, run: int | None = None, agent: Agent = None) -> pl.DataFrame:
        """Return a row for each agent and topic: its group, mind, traits and starting view.

        Args:
            run: Only this run.
            agent: Only the agent with this id.

        >>> results.agents(agent=0).select("group", "kappa").rows()
        [('advocates', 16.0)]
        """
        return self._table("agents", run, None, agent)

    def edges(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each edge and span of rounds. The target hears the source.

        Args:
            run: Only this run.
            round: Only the edges that stand in this round.
            agent: Only the edges along which this agent hears.

        >>> set(results.edges(agent=3)["target"])
        {3}
        """
        return self._table("edges", run, round, agent)

    def opinions(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each round, agent and topic. Round 0 is the start.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only the agent with this id.

        >>> results.opinions(round=0, agent=0)["opinion"].item()
        0.92
        """
        return self._table("opinions", run, round, agent)

    def utterances(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each speaker, round and topic: what was meant, said and read.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only the agent with this id.

        >>> results.utterances(round=0, agent=0).select("belief", "evidence").rows()
        [(0.92, 0.92)]
        """
        return self._table("utterances", run, round, agent)

    def events(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each utterance that counted for a numeric agent.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only this listener.

        >>> results.events(round=0, agent=0)["before"][0]
        0.92
        """
        return self._table("events", run, round, agent)

    def heard(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each utterance that was delivered, to an agent of any type.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only this listener.

        >>> set(results.heard(round=0, agent=3)["listener"])
        {3}
        """
        return self._table("heard", run, round, agent)

    def calls(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each call to a model, with its prompt, reply, tokens and cost.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only the agent with this id.

        >>> results.calls().height  # a dry run calls no model
        0
        """
        return self._table("calls", run, round, agent)

    def answers(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each answer to one of the study's questions.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only this agent's answers, and answers about this agent's utterances.

        >>> results.answers().columns[:5]
        ['run', 'round', 'agent', 'question', 'answer']
        """
        return self._table("answers", run, round, agent)

    def actions(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each action that an agent took in the study's world.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only the agent with this id.

        >>> results.actions().height  # this study has no world
        0
        """
        return self._table("actions", run, round, agent)

    def statements(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each first or final opinion that an LLM agent stated in private.

        An agent is asked for one if it has no message from before it heard anyone, or from after
        it heard everything. That is usual in a study with meetings.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only the agent with this id.

        >>> results.statements().height  # no agent here is an LLM agent
        0
        """
        return self._table("statements", run, round, agent)

    def notes(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each time that an agent rewrote its private notes.

        Args:
            run: Only this run.
            round: Only the notes with which agents entered this round.
            agent: Only the agent with this id.

        >>> results.notes().height  # no agent here keeps any
        0
        """
        return self._table("notes", run, round, agent)

    def arguments(self, *, run: int | None = None) -> pl.DataFrame:
        """Return a row for each run and argument, whether listed in the study or model-written.

        Args:
            run: Only this run.

        >>> results.arguments().columns
        ['run', 'name', 'text', 'side', 'topic', 'strength']
        """
        return self._table("arguments", run)

    def knowledge(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each span of rounds in which an agent knew an argument, with its source.

        Args:
            run: Only this run.
            round: Only what was known in this round.
            agent: Only the agent with this id.

        >>> rumour = run(Study("rumour").set({"channel.kind": "exact"}), "rumour")
        >>> rumour.knowledge(run=0, round=0).filter(argument="illness")["agent"].to_list()
        [0]
        """
        return self._table("knowledge", run, round, agent)

    def influence(self, *, run: int | None = None, agent: Agent = None) -> pl.DataFrame:
        """Return a row for each run and agent: its first and last answer, and whom it followed.

        Args:
            run: Only this run.
            agent: Only the agent with this id.

        >>> results.influence().height  # no agent here is an LLM agent that gives answers
        0
        """
        return self._table("influence", run, None, agent)

    def ideas(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Return a row for each message that voices an idea, as the latest `trace()` found them.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only the agent with this id.

        >>> results.ideas().columns
        ['run', 'idea', 'utterance', 'agent', 'round', 'text']
        """
        return self._table("ideas", run, round, agent)

    def measures(self) -> pl.DataFrame:
        """Return the statistics of each run and topic, from which the findings are made.

        >>> round(results.measures()["start_mean"].item(), 2)
        0.54
        """
        return self._table("measures")

    def estimates(self) -> pl.DataFrame:
        """Return a survey's mean answers, with a row for each question, condition and source.

        >>> results.estimates().height  # this study is no survey
        0
        """
        return self._table("estimates")

    def robustness(self) -> pl.DataFrame:
        """Return a row for each effect on the outcome in each variant of [robustness].

        >>> keys = {"channel.kind": "exact", "robustness.network.kind": ["ring", "complete"]}
        >>> run(Study("town-hall").set(keys), "variants").robustness()["variant"].to_list()
        ['network.kind=ring', 'network.kind=complete']
        """
        return self._table("robustness")

    def contrasts(
        self,
        other: "Results | str | PathLike[str] | None" = None,
        *,
        baseline: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> pl.DataFrame:
        """Return a row for each condition's difference from a baseline. One condition gives none.

        Args:
            other: Compare these results, or this folder, with those here.
            baseline: For some swept keys, the value to compare with; by default the first.
            by: Split the agents by this attribute, and not by group.

        >>> keys = {"channel.kind": "exact", "seeds": 3, "sweep.belief.gamma": [0.7, 1]}
        >>> swept = run(Study("town-hall").set(keys), "swept")
        >>> swept.contrasts(baseline={"belief.gamma": 1}).select("value", "measure", "pairs").row(0)
        ('0.7', 'final_mean', 3)
        """
        with self._beside(other) as journals:
            return tables.compared(*journals, baseline or {}, by)

    def compare(
        self,
        other: "Results | str | PathLike[str] | None" = None,
        *,
        baseline: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> Summary:
        """Return what `swaylab compare --json` prints: `contrasts`, with its sentences.

        Args:
            other: Other results, or their folder, to compare with these results.
            baseline: For some swept keys, the value to compare with; by default the first.
            by: Split the agents by this attribute, and not by group.

        >>> results.compare(by="group")["findings"]["contrasts"]["title"]
        'Did it make a difference?'
        """
        with self._beside(other) as journals:
            return Summary(compare(*journals, baseline or {}, by), every_table=False)

    def seeds_needed(self, effect: float, *, power: float = 0.8) -> int:
        """Return how many seeds would detect an effect, with these results as a pilot.

        Args:
            effect: A difference between conditions in the study's outcome, on the data's own scale.
            power: The wanted chance that the effect is statistically significant.

        >>> keys = {"channel.kind": "exact", "seeds": 5, "sweep.belief.gamma": [0.7, 1]}
        >>> run(Study("town-hall").set(keys), "pilot").seeds_needed(0.5)
        2
        """
        with Journal(self._path) as journal:
            return needed(pilot_in(journal), effect, power)

    def export(self, table: str, to: str | PathLike[str] | BinaryIO) -> None:
        """Stream a table of any size to CSV, JSON Lines or Parquet, by the file's ending.

        Args:
            table: The name of one of the methods above, such as "events".
            to: The file to write; or a binary stream, which gets CSV.

        >>> results.export("opinions", "opinions.csv")
        """
        with Journal(self._path) as journal:
            if isinstance(to, str | PathLike):
                write_table(tables.stream(journal, table), Path(to))
            else:
                write_csv(tables.stream(journal, table), to)

    def fork(
        self,
        round: int,
        out: str | PathLike[str],
        changes: Mapping[str, Any] | None = None,
        *,
        run: int | None = None,
        models: Mapping[str, Model] | None = None,
        minds: Mapping[str, UpdateRule] | None = None,
        rankings: Mapping[str, Ranking] | None = None,
        measures: Mapping[str, Callable[["Results"], float | None]] | None = None,
    ) -> "Results":
        """Continue these runs from a round under other settings. No call is paid for twice.

        Args:
            round: The first round under the new settings.
            out: The fork's own folder.
            changes: Values by dotted key, as for `Study.set`.
            run: Fork only this run.
            models, minds, rankings, measures: As for `swaylab.run`.

        >>> advert = {"interventions.advert": {"kind": "broadcast", "opinion": 1}}
        >>> "fork" in results.fork(2, "advertised", advert).findings()["findings"]
        True
        """
        from swaylab.workflows.fork import fork

        if not isinstance(changes, Mapping | None):
            raise InputError('Give the changes as a mapping, such as {"rounds": 10}.')
        folder = path_of("out", out)
        own = Objects.given(models=models, minds=minds, rankings=rankings, measures=measures)
        changed = plain(dict(changes or {}), "changes")
        fork(self._path, folder, _whole("round", round) or 0, changed, _whole("run", run), own)
        return measured(folder, own)

    def fit(
        self,
        *,
        by: str | None = None,
        save: str | PathLike[str] | None = None,
        mind: str | None = None,
    ) -> Summary:
        """Find the model that best explains how the agents changed their answers.

        Args:
            by: Also fit each value of this attribute.
            save: Write a study to this file, which replays the agents as they were fitted.
            mind: The type of the saved agents: "measured", which is the default, or "belief".

        >>> camps = run(Study("belief-disagreement").set({"channel.kind": "exact"}))
        >>> "degroot" in camps.fit()["fits"][0]["models"]
        True
        """
        from swaylab.workflows.fitting import fit

        with Journal(self._path) as journal:
            return Summary(*fit(journal, by, None if save is None else path_of("save", save), mind))

    def explain(self, agent: int | str, *, run: int | None = None) -> Summary:
        """Return an account of why an agent holds its opinion.

        Args:
            agent: The agent's id, or its number on the page, as "#7".
            run: The run to look at; by default the first.

        >>> "starting view" in str(results.explain(9))
        True
        """
        from swaylab.workflows.explain import explain

        with Journal(self._path) as journal:
            return Summary(explain(journal, str(agent), _whole("run", run)))

    def trace(
        self,
        argument: str | None = None,
        *,
        run: int | None = None,
        arguments: str | PathLike[str] | None = None,
        changes: Mapping[str, Any] | None = None,
        models: Mapping[str, Model] | None = None,
    ) -> Summary:
        """Find the recurring ideas in the messages, and who raised and who repeated each idea.

        The ideas are stored, and `ideas()` returns them.

        Args:
            argument: Follow this argument of the study instead: who knew it, who said it, and who
                learned it from whom. Nothing is stored.
            run: The run to look at. By default it is every run, or the first with `argument`.
            arguments: Look for the arguments in this table instead. It needs a `text` column.
            changes: With `arguments`, values by dotted key, such as `channel.reader`.
            models: With `arguments`, your own models, as for `swaylab.run`.

        >>> run(Study("rumour").set({"channel.kind": "exact"})).trace("illness")["title"]
        '“illness” in run 0'
        """
        from swaylab.report.trace import trace
        from swaylab.workflows.ideas import trace_ideas, trace_listed

        run = _whole("run", run)
        if argument is not None and arguments is not None:
            raise InputError(f"Give {option('argument')} or {option('arguments')}, and not both.")
        if (changes or models) and arguments is None:
            raise InputError(f"Settings and models apply only with {option('arguments', 'FILE')}.")
        with Journal(self._path) as journal:
            if argument is not None:
                return Summary(trace(journal, argument, run))
            if arguments is None:
                return Summary(trace_ideas(journal, run))
            path, changed = path_of("arguments", arguments), plain(dict(changes or {}), "changes")
            return Summary(trace_listed(journal, path, run, changed, models or {}))

    def findings(self) -> Summary:
        """Return what `swaylab run --json` prints. For plain text, print the results.

        >>> results.findings()["findings"]["outcome"]["title"]
        'Where opinions went'
        """
        with Journal(self._path) as journal:
            return Summary(findings(journal))

    def report(self, *, run: int | None = None, findings: Summary | None = None) -> Path:
        """Write the page, figures, tables and methods into the folder, and return its path.

        Args:
            run: Draw this run in full.
            findings: What `findings()` returned, so that the findings are not computed again.

        >>> results.report().name
        'report.html'
        """
        from swaylab.report.page import write_report

        found = (findings or self.findings()).found
        with Journal(self._path) as journal:
            return write_report(self._path, found, journal, _whole("run", run))

    def __repr__(self) -> str:
        return f"<Results in {self.folder}>"

    def __str__(self) -> str:
        return str(self.findings())

    def _repr_html_(self) -> str:
        """Return the whole page, in a frame that keeps it apart from the notebook."""
        from swaylab.report.page import notebook_page

        with Journal(self._path) as journal:
            page = html.escape(notebook_page(findings(journal), journal))
        style = "width:100%;height:800px;border:0"
        return (
            '<iframe title="swaylab results" sandbox="allow-scripts allow-downloads" '
            f'style="{style}" srcdoc="{page}"></iframe>'
        )

    @contextmanager
    def _beside(
        self, other: "Results | str | PathLike[str] | None"
    ) -> Iterator[tuple[Journal, Journal | None]]:
        with (
            Journal(self._path) as ours,
            Journal(path_of("other", other)) if other else nullcontext() as theirs,
        ):
            yield ours, theirs

    @property
    def _path(self) -> Path:
        """Return the folder as it was named, unless the working folder has changed since."""
        return self._named if self._named.resolve() == self.folder else self.folder

    def _table(
        self, name: str, run: int | None = None, round_: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        run = _whole("run", int(run) if isinstance(run, str) and run.strip().isdecimal() else run)
        run = self._only if run is None else run
        round_ = _whole("round", round_)
        with Journal(self._path) as journal:
            need = tables.estimate_bytes(journal, name, run, round_, agent)
            free = free_memory()
            if need > free / 2:
                raise InputError(
                    f"The {name} table would take about {need / 1e9:,.1f} "
                    f"GB of the {free / 1e9:,.1f} GB free. Select "
                    "a run, round or agent, or stream it to a file: "
                    f'results.export("{name}", "{name}.parquet").'
                )
            return pl.concat(tables.stream(journal, name, run, round_, agent), rechunk=True)


def load(folder: str | PathLike[str]) -> Results:
    """Open results, finished or not. It needs no key, no model and none of your code.

    Args:
        folder: A results folder.

    >>> load(results.folder).runs()["status"].to_list()
    ['done']
    """
    return Results(folder)


def measured(folder: Path, own: Objects) -> Results:
    """Store a user's own measures of a finished job, and return the results."""
    results = Results(folder)

    def one_run(run: int) -> Results:
        tables = copy.copy(results)
        tables._only = run
        return tables

    keep_measures(folder, own.measures, one_run)
    return results


def path_of(argument: str, given: object) -> Path:
    """Return the path that an argument names. Results stand for their folder."""
    if isinstance(given, Results):
        return given._path
    if not isinstance(given, str | PathLike):
        raise InputError(f"{argument} is the path of a file or folder, not {type(given).__name__}.")
    return Path(given)


def _whole(name: str, value: object) -> int | None:
    if value is None:
        return None
    if not (isinstance(value, Real) and float(value).is_integer() and 0 <= float(value) < 2**63):
        raise InputError(f"{name} must be a whole number from 0 up, not {value!r}.")
    return int(value)  # type: ignore[call-overload]
