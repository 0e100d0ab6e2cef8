"""Opinion models, rolled out from round 0 and fitted by least squares:

    x ← (1 − a − c − d) x + a W x + c x₀ + d θ

With u = d θ and v = d (1 − θ) a step is linear in (a, c, u, v), which are ≥ 0 and add up to ≤ 1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from swaylab.analysis.stats.estimates import average
from swaylab.dynamics.arrays import Flags, Floats, Ints, Matrix

# Which of (a, c, u, v) each model may use.
MODELS = {
    "no-change": (0, 0, 0, 0),
    "degroot": (1, 0, 0, 0),
    "fj": (1, 1, 0, 0),
    "attractor": (0, 0, 1, 1),
    "full": (1, 1, 1, 1),
}


@dataclass
class Panel:
    """Runs side by side. Each class of agent has an `a` of its own, so p = (a…, c, u, v)."""

    opinions: Floats  # (rounds, agents), NaN where missing
    start: Floats
    trust: Matrix
    run: Ints
    classes: Flags  # (agents, classes)

    @classmethod
    def of(cls, runs: Sequence[tuple[Floats, Matrix]], classes: Ints | None = None) -> "Panel":
        rounds = max(len(opinions) for opinions, _ in runs)
        padded = [
            np.pad(x, ((0, rounds - len(x)), (0, 0)), constant_values=np.nan) for x, _ in runs
        ]
        # An agent with no first opinion passes on its run's mean, and is not scored.
        start = np.concatenate([np.where(np.isnan(x[0]), average(x[0]), x[0]) for x in padded])
        opinions = np.hstack(padded)
        opinions[:, np.isnan(opinions[0])] = np.nan
        run = np.repeat(np.arange(len(runs)), [x.shape[1] for x in padded])
        classes = np.zeros(len(run), int) if classes is None else classes
        trust = sparse.block_diag([trust for _, trust in runs], format="csr")
        return cls(opinions, start, trust, run, classes[:, None] == np.arange(classes.max() + 1))

    def roll(self, p: Floats, rounds: int, slopes: bool = False) -> Iterator[tuple[Floats, Floats]]:
        """Opinions from round 1 on, with their derivatives by p if `slopes`."""
        x, a = self.start, self.classes @ p[:-3]
        jacobian = np.zeros((len(x), len(p)))
        for _ in range(rounds):
            pulls = np.column_stack(
                [self.classes * (self.trust @ x - x)[:, None], self.start - x, 1 - x, -x]
            )
            if slopes:
                kept = (1 - a - p[-3:].sum())[:, None] * jacobian
                jacobian = kept + a[:, None] * (self.trust @ jacobian) + pulls
            x = x + pulls @ p
            yield x, jacobian

    def _errors(self, p: Floats) -> Iterator[tuple[Floats, Floats]]:
        for observed, (x, jacobian) in zip(
            self.opinions[1:], self.roll(p, len(self.opinions) - 1, True), strict=True
        ):
            known = ~np.isnan(observed)
            yield np.where(known, x - observed, 0), jacobian * known[:, None]

    def fit(self, model: str) -> Floats:
        classes = self.classes.shape[1]
        free = np.array([MODELS[model][0]] * classes + list(MODELS[model][1:]), float)
        if not free.any():
            return free
        scale = float(np.nansum((self.opinions[1:] - self.start) ** 2)) or 1.0

        def loss(p: Floats) -> tuple[float, Floats]:
            sums = [(error @ error, 2 * error @ jacobian) for error, jacobian in self._errors(p)]
            return float(sum(s for s, _ in sums)) / scale, np.sum([g for _, g in sums], 0) / scale

        totals = np.hstack([np.eye(classes), np.ones((classes, 3))])
        within = {"type": "ineq", "fun": lambda p: 1 - totals @ p, "jac": lambda _: -totals}
        bounds, options = [(0, most) for most in free], {"ftol": 1e-12, "maxiter": 200}
        tries = [
            minimize(
                loss,
                guess * free,
                jac=True,
                method="SLSQP",
                bounds=bounds,
                constraints=within,
                options=options,
            )
            for guess in (0.01, 0.2)
        ]
        return np.clip(min(tries, key=lambda result: result.fun).x, 0, free)

    def covariance(self, p: Floats, model: str) -> Floats:
        """The sandwich estimate, with each run as one cluster."""
        runs, free = (
            int(self.run.max()) + 1,
            np.array([MODELS[model][0]] * (len(p) - 3) + list(MODELS[model][1:])),
        )
        curvature, scores = np.zeros((len(p), len(p))), np.zeros((runs, len(p)))
        for error, jacobian in self._errors(p):
            curvature += (jacobian * free).T @ (jacobian * free)
            np.add.at(scores, self.run, error[:, None] * jacobian * free)
        inverse, scores = np.linalg.pinv(curvature), scores - scores.mean(0)
        return inverse @ scores.T @ scores @ inverse * runs / max(runs - 1, 1)

    def final_errors(self, p: Floats) -> Floats:
        """Forecast less observed, at each agent's last observed round after the first."""
        errors = np.full(len(self.start), np.nan)
        for observed, (x, _) in zip(
            self.opinions[1:], self.roll(p, len(self.opinions) - 1), strict=True
        ):
            errors = np.where(np.isnan(observed), errors, x - observed)
        return errors
