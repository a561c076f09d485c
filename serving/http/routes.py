"""Every call: its handler, its scope and its description. The router and /openapi.json both read this."""

from functools import partial
from typing import Any, Literal, get_type_hints

from recsys.records.entries import Kind
from recsys.records.lists import LIST_PARAMETERS, REPEATABLE, Answer, Explanation, ListQuery
from recsys.records.mapping import Source
from serving.http import shapes
from serving.http.health import Charts, Health
from serving.http.operating import Operating
from serving.http.reading import Reading
from serving.http.rejects import Rejects
from serving.http.route import OF_EVERY_ROLE, Route
from serving.http.shapes import Id, Latest, Timeout
from serving.http.writing import Writing
from serving.keys import KeyScope

_AFTER = {"after": str, "timeout": Timeout}
_LISTS = {
    "recommendations": "The ranking for a user, a basket of items, or both.",
    "candidates": "What retrieval found for a user, with the sources of each item.",
    "similar": "An item's neighbours.",
    "trending": "What is popular now.",
    "rank": "The given items, best first.",
    "explain": "Why an item is, or is not, recommended to a user.",
}
_WRITES: list[tuple[Kind, KeyScope, str, Any]] = [
    ("events", "write", "Store interactions.", shapes.Event | list[shapes.Event]),
    ("items", "admin", "Create items, or update their attributes.", shapes.Item | list[shapes.Item]),
    ("users", "admin", "Create users, or update their attributes.", shapes.User | list[shapes.User]),
    ("catalog", "admin", "Store any records of the catalogue topic.", dict[str, Any] | list[dict[str, Any]]),
]


def routes(
    reading: Reading, writing: Writing, operating: Operating, rejects: Rejects, health: Health
) -> list[Route]:
    write = partial(Route, response=shapes.Written, status=202)
    return [
        *(
            Route(
                method,
                f"/v1/{kind}",
                partial(reading.list, kind),
                "read",
                summary,
                _of_list(kind),
                None,
                Explanation if kind == "explain" else Answer,
            )
            for kind, summary in _LISTS.items()
            for method in ("GET", "POST")
        ),
        *(
            write(
                "POST",
                f"/v1/{kind}",
                partial(writing.write, kind),
                scope,
                summary,
                {"imported": bool} | ({"source": str} if kind == "events" else {}),
                body,
            )
            for kind, scope, summary, body in _WRITES
        ),
        Route(
            "GET", "/v1/users", reading.user, "admin", "All that is held about a user.", {"user": Id} | _AFTER
        ),
        write("DELETE", "/v1/users", writing.erase, "admin", "Erase a user and their aliases.", {"user": Id}),
        write(
            "POST",
            "/v1/users/merge",
            writing.merge,
            "admin",
            "Merge a guest into an account.",
            {"user": Id, "into": Id},
        ),
        Route(
            "GET",
            "/v1/export",
            operating.export,
            "admin",
            "All stored data.",
            response="application/x-ndjson",
        ),
        Route(
            "GET",
            "/v1/items",
            operating.items,
            "admin",
            "The ids of all items not withdrawn.",
            response=list[str],
        ),
        Route(
            "GET",
            "/v1/sources",
            writing.list_sources,
            "admin",
            "The mappings in the settings.",
            response=list[Source],
        ),
        Route("GET", "/v1/rejects", rejects.summary, "admin", "Bad records, in groups by reason."),
        Route("POST", "/v1/rejects/retry", rejects.retry, "admin", "Read the bad records again."),
        Route("GET", "/v1/experiments", operating.experiments, "read", "How each variant is doing."),
        Route("POST", "/v1/train", operating.train, "admin", "Retrain now, and give the report."),
        Route("GET", "/v1/models", operating.models, "read", "The training runs, and the serving model."),
        Route(
            "POST", "/v1/models/rollback", operating.rollback, "admin", "Serve an earlier model.", {"to": str}
        ),
        Route("POST", "/v1/verify", operating.verify, "admin", "Check a worker's counts against SciPy's."),
        Route(
            "GET",
            "/v1/status",
            health.status,
            "read",
            "What is held, and the lags.",
            {"after": str},
            None,
            shapes.Status,
        ),
        Route("GET", "/v1/history", health.history, "read", "What the console charts.", response=Charts),
        Route(
            "GET",
            "/v1/events",
            reading.latest,
            "admin",
            "The latest events, newest first.",
            {"n": Latest},
            None,
            list[dict[str, Any]],
        ),
        *OF_EVERY_ROLE,
        Route(
            "GET",
            "/readyz",
            health.ready,
            None,
            "Whether all works, or lookups at least.",
            {"for": Literal["all", "lookups"]},
        ),
    ]


def _of_list(kind: str) -> dict[str, Any]:
    types = get_type_hints(ListQuery, include_extras=True) | {"user": Id, "segment": Id, "cursor": str}
    return {name: types[REPEATABLE.get(name, name)] for name in sorted(LIST_PARAMETERS[kind])} | _AFTER
