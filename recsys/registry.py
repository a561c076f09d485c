"""Every model by name. No other code branches on a model's name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from recsys.config import Config, EngineConfig
from recsys.errors import FreshrecError
from recsys.kernel import Array
from recsys.models.counts import Cooccurrence, Probability
from recsys.models.factors import Als, AlsConfig
from recsys.models.own import Again
from recsys.models.popularity import Popular, Trending, TrendingConfig
from recsys.models.related import Bought, Related, RelatedConfig
from recsys.models.scorer import Scorer
from recsys.models.sequence import Next, NextConfig
from recsys.state.state import State
from recsys.training.als import train_als

Arrays = Mapping[str, Array]
Trainer = Callable[[State, Any, Arrays | None], dict[str, Array]]


@dataclass(frozen=True)
class Spec:
    build: Callable[..., Scorer]  # takes its config if it has one, then its arrays if it is trained
    defaults: Config | None = None
    train: Trainer | None = None


MODELS: dict[str, Spec] = {
    "cooccurrence": Spec(Cooccurrence),
    "probability": Spec(Probability),
    "related": Spec(Related, RelatedConfig()),
    "bought": Spec(Bought, RelatedConfig()),
    "next": Spec(Next, NextConfig()),
    "trending": Spec(Trending, TrendingConfig()),
    "segment": Spec(Trending, TrendingConfig(by_segment=True)),
    "popular": Spec(Popular),
    "again": Spec(Again),
    "als": Spec(Als, AlsConfig(), train_als),
}

# The model behind each `by` of a similar-items list.
SIMILARITIES = {
    "related": "related",
    "bought": "bought",
    "count": "cooccurrence",
    "probability": "probability",
    "next": "next",
}
# Those behind a trending list.
TRENDING, SEGMENT_TRENDING = "trending", "segment"


@dataclass(frozen=True)
class Source:
    model: str
    candidates: int
    weight: float  # in the fixed blend


SOURCES = (
    Source("related", 80, 1.0),
    Source("next", 40, 0.5),
    Source("als", 50, 0.5),
    Source("trending", 40, 0.2),
    Source("segment", 10, 0.05),
    Source("popular", 10, 0.02),
    Source("again", 20, 0.5),
)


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


def live_scorers(config: EngineConfig) -> dict[str, Scorer]:
    """Those that need no training."""
    for name in config.models:
        model_config(name, config)
    return {
        name: spec.build(model_config(name, config)) if spec.defaults else spec.build()
        for name, spec in MODELS.items()
        if not spec.train
    }


def trained_scorers(config: EngineConfig, parts: Mapping[str, Arrays]) -> dict[str, Scorer]:
    return {name: MODELS[name].build(model_config(name, config), arrays) for name, arrays in parts.items()}
