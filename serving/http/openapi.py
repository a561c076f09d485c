"""The OpenAPI description, made from the routes and the types that the service itself uses."""

from importlib.metadata import version
from typing import Any

import msgspec

from serving.http.route import Route
from serving.http.shapes import ProblemDetails

Json = dict[str, Any]


def describe(routes: list[Route], has_keys: bool) -> Json:
    schemas: Json = {}

    def schema(shape: Any) -> Json:
        (found,), components = msgspec.json.schema_components(
            [shape], ref_template="#/components/schemas/{name}"
        )
        schemas.update(components)
        return found

    def json_of(shape: Any) -> Json:
        return {shape: {}} if isinstance(shape, str) else {"application/json": {"schema": schema(shape)}}

    problem = {"application/problem+json": {"schema": schema(ProblemDetails)}}
    paths: dict[str, Json] = {}
    for route in routes:
        responses = {str(route.status): {"description": "Done.", "content": json_of(route.response)}}
        operation: Json = {"summary": route.summary, "responses": responses}
        parameters = {name: schema(shape) for name, shape in route.parameters.items()}
        if route.body:
            operation["requestBody"] = {"required": True, "content": json_of(route.body)}
            responses["422"] = {"description": "No record was accepted.", "content": json_of(route.response)}
        if route.method == "POST" and not route.body and parameters:
            parameters |= {"items": parameters["item"]} if "item" in parameters else {}
            body = {"type": "object", "properties": parameters}
            operation["requestBody"] = {"content": {"application/json": {"schema": body}}}
        else:
            operation["parameters"] = [
                {"name": name, "in": "query", "schema": each} for name, each in parameters.items()
            ]
        responses["default"] = {"description": "The cause is in `detail`.", "content": problem}
        if route.scope:
            operation["description"] = f"Where the service has keys, it takes the scope `{route.scope}`."
            operation["security"] = [{"key": []}] if has_keys else []
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "freshrec", "version": version("freshrec")},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }
