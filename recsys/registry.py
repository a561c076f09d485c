"""Every model by name. No other code branches on a model's name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from recsys.config import Config, EngineConfig
from recsys.errors import FreshrecError
from recsys.kernel import Array
from recsys.models.biased import BiasedFactors, LogisticFactors
from recsys.models.category import Category
from recsys.models.content import Content
from recsys.models.counts import Cooccurrence, Probability
from recsys.models.factors import Als, AlsConfig
from recsys.models.linear import Linear, LinearConfig
from recsys.models.lookalike import Lookalike, LookalikeConfig
from recsys.models.neighbours import ItemKnnConfig, Knn, KnnConfig
from recsys.models.own import Again
from recsys.models.popularity import Popular, Trending, TrendingConfig
from recsys.models.related import Bought, Related, RelatedConfig
from recsys.models.scorer import Scorer
from recsys.models.sequence import Next, NextConfig, Session, SessionConfig
from recsys.models.towers import Towers, TowersConfig
from recsys.models.walk import Walk, WalkConfig
from recsys.records.placements import Placements
from recsys.state.state import State
from recsys.training.als import train_als
from recsys.training.linear import train_linear
from recsys.training.ratings.data import Ratings
from recsys.training.ratings.logistic import LogisticConfig, train_logistic
from recsys.training.ratings.mf import MfConfig, fit_mf
from recsys.training.ratings.neighbours import fit_knn
from recsys.training.ratings.nmf import NmfConfig, fit_nmf
from recsys.training.ratings.svd import SvdConfig, fit_svd
from recsys.training.ratings.svdpp import SvdppConfig, fit_svdpp
from recsys.training.towers import train_towers

Arrays = Mapping[str, Array]
Trainer = Callable[[State, Any, Arrays | None], dict[str, Array]]


@dataclass(frozen=True)
class Spec:
    build: Callable[..., Scorer]  # takes its config if it has one, then its arrays if it is trained
    defaults: Config | None = None
    train: Trainer | None = None
    for_ratings: Mapping[str, Any] = field(default_factory=dict)  # options that make it predict ratings
    reads_items: bool = True  # it scores by the user's items, one of which may then be named as a reason
    uses_keras: bool = False


def _on_ratings(fit: Callable[[Ratings, Any], dict[str, Array]]) -> Trainer:
    return lambda state, config, _previous: fit(Ratings.of(state), config)


MODELS: dict[str, Spec] = {
    "cooccurrence": Spec(Cooccurrence),
    "probability": Spec(Probability),
    "walk": Spec(Walk, WalkConfig()),
    "related": Spec(Related, RelatedConfig()),
    "bought": Spec(Bought, RelatedConfig()),
    "next": Spec(Next, NextConfig()),
    "session": Spec(Session, SessionConfig()),
    "lookalike": Spec(Lookalike, LookalikeConfig()),
    "content": Spec(Content),
    "category": Spec(Category),
    "trending": Spec(Trending, TrendingConfig(), reads_items=False),
    "segment": Spec(Trending, TrendingConfig(by_segment=True), reads_items=False),
    "popular": Spec(Popular, reads_items=False),
    "again": Spec(Again),
    "als": Spec(Als, AlsConfig(), train_als),
    "two-tower": Spec(Towers, TowersConfig(), train_towers, {"loss": "squared"}, uses_keras=True),
    "linear": Spec(Linear, LinearConfig(), train_linear),
    "logistic-mf": Spec(LogisticFactors, LogisticConfig(), train_logistic),
    "mf": Spec(BiasedFactors, MfConfig(), _on_ratings(fit_mf)),
    "svdpp": Spec(BiasedFactors, SvdppConfig(), _on_ratings(fit_svdpp)),
    "nmf": Spec(BiasedFactors, NmfConfig(), _on_ratings(fit_nmf)),
    "svd": Spec(BiasedFactors, SvdConfig(), _on_ratings(fit_svd)),
    "user-knn": Spec(Knn, KnnConfig(), _on_ratings(fit_knn), reads_items=False),
    "item-knn": Spec(Knn, ItemKnnConfig(), _on_ratings(fit_knn), reads_items=False),
}

DEFAULT = "default"  # the hybrid of all SOURCES
DEFAULT_FOR_RATINGS = "mf"
RANKER = "ranker"  # its part of a trained model

# Behind each `by` of a similar-items list: the first of these that is there.
SIMILARITIES = {
    "related": ("related",),
    "bought": ("bought",),
    "count": ("cooccurrence",),
    "probability": ("probability",),
    "next": ("next",),
    "factors": ("als", "related"),
    "content": ("two-tower", "content"),
}
# Those behind a trending list.
TRENDING, SEGMENT_TRENDING = "trending", "segment"


@dataclass(frozen=True)
class Source:
    model: str
    candidates: int  # when 300 are wanted in all; sources overlap
    weight: float  # in the fixed blend
    informs_ranker: bool = True  # which reads every trend for itself


SOURCES = (
    Source("related", 60, 0.7),
    Source("session", 60, 0.7),
    Source("next", 40, 0.5),
    Source("lookalike", 60, 0.7),
    Source("linear", 60, 0.7),
    Source("als", 40, 0.3),
    Source("two-tower", 80, 0.5),
    Source("content", 40, 0.3),
    Source("category", 15, 0.05),
    Source("trending", 50, 0.3, informs_ranker=False),
    Source("segment", 10, 0.05, informs_ranker=False),
    Source("popular", 15, 0.05),
    Source("again", 20, 0.5),
)
MAX_SOURCES = 16  # a published entry has a bit for each
_ADDED_WEIGHT = 0.3


def sources(config: EngineConfig) -> list[Source]:
    """Those of the hybrid, or else one model with what is trending to fill its lists."""
    if config.model == DEFAULT:
        share = config.candidates / 300
        chosen = {
            each.model: replace(each, candidates=max(round(each.candidates * share), 1)) for each in SOURCES
        }
        for name, candidates in config.sources.items():
            chosen[name] = replace(chosen.get(name, Source(name, 0, _ADDED_WEIGHT)), candidates=candidates)
        return [each for each in chosen.values() if each.candidates]
    fillers = [Source(name, 50, 1e-6) for name in (TRENDING, "again") if name != config.model]
    return [Source(config.model, config.candidates, 1.0), *fillers]


def sources_among(config: EngineConfig, names: Sequence[str]) -> list[Source]:
    """Those share the candidates, and the fillers follow."""
    weights, each = (
        {source.model: source.weight for source in SOURCES},
        max(config.candidates // len(names), 1),
    )
    chosen = [Source(name, each, weights.get(name, _ADDED_WEIGHT)) for name in dict.fromkeys(names)]
    return chosen + [Source(name, 50, 1e-6) for name in (TRENDING, "again") if name not in names]


def placed_models(config: EngineConfig) -> list[str]:
    """All that the placements name."""
    arms = Placements(config.placements).arms
    return [name for arm in arms for name in arm.rules.sources or [arm.rules.model or ""] if name]


def trained_models(config: EngineConfig) -> list[str]:
    names = [each.model for each in sources(config)] + placed_models(config)
    if DEFAULT in names:
        names += [each.model for each in sources(msgspec.structs.replace(config, model=DEFAULT))]
    return [name for name in dict.fromkeys(names) if name in MODELS and MODELS[name].train]


def needs_training(config: EngineConfig) -> bool:
    return bool(trained_models(config))


def model_config(name: str, config: EngineConfig) -> Any:
    """The model's defaults, with the user's options over them."""
    if name not in MODELS:
        raise FreshrecError(f"there is no model {name!r}: choose from {', '.join(MODELS)}")
    defaults = MODELS[name].defaults or Config()
    options = msgspec.to_builtins(defaults) | config.models.get(name, {})
    try:
        return msgspec.convert(options, type(defaults), strict=False)
    except msgspec.ValidationError as error:
        raise FreshrecError(f"bad option for the model {name}: {error}") from error


def predicts_ratings(config: EngineConfig) -> bool:
    """Whether what is served is one model, whose scores are ratings."""
    return config.model != DEFAULT and getattr(model_config(config.model, config), "predicts_ratings", False)


def for_ratings(config: EngineConfig) -> EngineConfig:
    """Gives the chosen model the options under which it predicts ratings, unless the user set others."""
    options = MODELS[config.model].for_ratings if config.model in MODELS else {}
    if options:
        models = config.models | {config.model: {**options, **config.models.get(config.model, {})}}
        config = msgspec.structs.replace(config, models=models)
    if not predicts_ratings(config):
        able = [
            name
            for name, spec in MODELS.items()
            if spec.for_ratings or getattr(spec.defaults, "predicts_ratings", False)
        ]
        raise FreshrecError(
            f"{config.model} does not predict ratings with these options: choose from {', '.join(able)}"
        )
    return config


def check_models(config: EngineConfig) -> None:
    for name in {*config.models, *config.sources} | ({config.model, *placed_models(config)} - {DEFAULT}):
        model_config(name, config)
    if config.sources.get(TRENDING) == 0:
        raise FreshrecError(f"the source {TRENDING} fills short lists, so it needs at least one candidate")
    longest = max((len(arm.rules.sources or ()) + 2 for arm in Placements(config.placements).arms), default=0)
    if max(len(sources(config)), longest) > MAX_SOURCES:
        raise FreshrecError(f"there can be {MAX_SOURCES} sources at most: give some others 0 candidates")


def live_scorers(config: EngineConfig) -> dict[str, Scorer]:
    """Those that need no training."""
    check_models(config)
    return {
        name: spec.build(model_config(name, config)) if spec.defaults else spec.build()
        for name, spec in MODELS.items()
        if not spec.train
    }


def trained_scorers(config: EngineConfig, parts: Mapping[str, Arrays]) -> dict[str, Scorer]:
    return {
        name: MODELS[name].build(model_config(name, config), arrays)
        for name, arrays in parts.items()
        if name in MODELS
    }
