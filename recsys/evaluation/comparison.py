"""Scores the chosen models in one run, beside `popular` and any lists that were made elsewhere."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.evaluation.protocols import Split
from recsys.evaluation.ratings import errors
from recsys.evaluation.run import Progress, run
from recsys.evaluation.summary import Figures, summarise
from recsys.evaluation.systems import Given, Served, System, Variant
from recsys.kernel import Array
from recsys.registry import DEFAULT, MODELS, check_models, for_ratings, predicts_ratings

POPULAR, BASELINE = "popular", "baseline"


class Comparison:
    """Checks every name and option at once, so that a mistake shows before the log is read."""

    def __init__(self, config: EngineConfig, models: Sequence[str], sweep: Sequence[int] = ()) -> None:
        names = dict.fromkeys([*models, POPULAR])
        _check_names(models)
        if sweep and DEFAULT not in names:
            raise FreshrecError(f"--candidates varies the model {DEFAULT}: add --model {DEFAULT}")
        check_models(config)
        self._configs = {name: _changed(config, model=name) for name in names}
        self._sweep = {
            f"{size} candidates": _changed(config, model=DEFAULT, candidates=size) for size in sweep
        }

    def run(
        self,
        split: Split,
        baseline: Mapping[int, Sequence[int]] | None = None,
        progress: Progress = lambda *_: None,
    ) -> dict[str, Figures]:
        state = split.log.start()
        served = {name: Served(name, state, config) for name, config in self._configs.items()}
        systems: list[System] = [*served.values()]
        systems += [Variant(name, state, config, served[DEFAULT]) for name, config in self._sweep.items()]
        if baseline is not None:
            systems.append(Given(BASELINE, state, baseline))
        summary = summarise(split, run(split, state, systems, progress), [POPULAR, BASELINE])
        if split.held_out is not None and len(rated := _rated(split.log.rows[split.held_out])):
            for name, system in served.items():
                if predicts_ratings(self._configs[name]) and system.serving:
                    found = errors(
                        system.engine.predict(rated["user"], rated["item"]), rated, split.rules.seed
                    )
                    summary[name] |= found | {"intervals": summary[name]["intervals"] | found["intervals"]}
        if baseline is not None:
            summary[BASELINE]["ms_per_list"] = None  # its lists were made elsewhere
        if self._sweep:
            points = [
                {"candidates": each.candidates} | summary.pop(name) for name, each in self._sweep.items()
            ]
            summary[DEFAULT]["sweep"] = points
        return summary


def rating_configs(config: EngineConfig, models: Sequence[str]) -> dict[str, EngineConfig]:
    _check_names(models)
    check_models(config)
    return {name: for_ratings(_changed(config, model=name)) for name in models}


def _check_names(models: Sequence[str]) -> None:
    if unknown := [name for name in models if name != DEFAULT and name not in MODELS]:
        raise FreshrecError(f"there is no model {unknown[0]!r}: choose from {DEFAULT}, {', '.join(MODELS)}")


def _rated(rows: Array) -> Array:
    return rows[~np.isnan(rows["rating"])]


def _changed(config: EngineConfig, **changes: Any) -> EngineConfig:
    try:
        return msgspec.convert(msgspec.to_builtins(config) | changes, EngineConfig)
    except msgspec.ValidationError as error:
        raise FreshrecError(f"bad option: {error}") from None
