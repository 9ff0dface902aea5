"""Checks recorded traffic against the venue's published specs: openapi-core for HTTP, jsonschema for the sockets.

A finding reads "subject: problem". The subject is a schema of the spec and one of its fields, or else a route.
"""

import json

import jsonschema
import yaml
from openapi_core import Config, OpenAPI
from openapi_core.templating.paths.exceptions import PathError
from openapi_core.testing import MockRequest, MockResponse
from openapi_core.validation.schemas.exceptions import InvalidSchemaValue

from tests.conformance.recording import Frame

ORIGIN = "http://127.0.0.1"
# By the path under which the simulator serves each
OPENAPI_FILES = {"/gamma": "gamma-openapi.yaml", "/relayer": "relayer-openapi.yaml", "": "clob-openapi.yaml"}
ASYNCAPI_FILES = {"/ws/market": "asyncapi.json", "/ws/user": "asyncapi-user.json"}
WITHOUT_SPEC = ("/data-api/", "/rpc", "/geoblock", "/ws/rtds", "/ws/price", "/ws/sports")


class Specs:
    def __init__(self, folder):
        self._services = {prefix: _Service(prefix, folder / name) for prefix, name in OPENAPI_FILES.items()}
        self._channels = {path: _Channel(folder / name) for path, name in ASYNCAPI_FILES.items()}

    def check(self, records):
        findings = set()
        for record in _distinct(records):
            if isinstance(record, Frame):
                if record.path in self._channels:
                    findings.update(self._channels[record.path].check(record))
            elif not record.request.path.startswith((*WITHOUT_SPEC, *self._channels)):
                prefix = next(prefix for prefix in self._services if record.request.path.startswith(prefix))
                findings.update(self._services[prefix].check(record))
        return findings


class _Service:
    def __init__(self, prefix, file):
        self._prefix = prefix
        self._spec = _tightened(yaml.load(file.read_text(), yaml.CSafeLoader)) | {"servers": [{"url": ORIGIN}]}
        self._api = OpenAPI.from_dict(self._spec, config=Config(spec_validator_cls=None))

    def check(self, exchange):
        sent, reply, route = exchange.request, exchange.reply, exchange.route
        path = sent.path.removeprefix(self._prefix)
        request = MockRequest(ORIGIN, sent.method, path, args=sent.query, headers=sent.headers, data=sent.body)
        errors = list(self._api.iter_request_errors(request))
        if any(isinstance(error, PathError) for error in errors):
            yield f"{route}: not in the spec"
            return
        # The validator lets parameters pass that the spec does not have.
        operation = self._spec["paths"].get(path, {}).get(sent.method.lower(), {})
        known = {each.get("name") or each["$ref"].rpartition("/")[2] for each in operation.get("parameters", ())}
        yield from (f"{route} ?{name}: not in the spec" for name in sent.query.keys() - known)
        for error in errors:
            yield from _describe(error, f"{route} request")
        response = MockResponse(reply.body, reply.status, content_type=reply.headers.get("content-type", ""))
        for error in self._api.iter_response_errors(request, response):
            yield from _describe(error, f"{route} {reply.status}")


class _Channel:
    def __init__(self, file):
        spec = _tightened(json.loads(file.read_text()))
        self._validators = {True: [], False: []}  # by whether the client sends the message
        for operation in spec["operations"].values():
            for message in operation["messages"]:
                schema = spec["components"]["messages"][message["$ref"].rpartition("/")[2]]["payload"]
                validator = jsonschema.Draft7Validator(schema | {"components": spec["components"]})
                self._validators[operation["action"] == "receive"].append(validator)

    def check(self, frame):
        """A message is held to the schema that it comes closest to, among those with its type and event_type."""
        for message in frame.messages:
            attempts = [list(validator.iter_errors(message)) for validator in self._validators[frame.from_client]]
            attempts = [errors for errors in attempts if not any(map(_is_of_another_kind, errors))]
            if not attempts:
                yield f"{frame.route} {message if isinstance(message, str) else message['event_type']}: not in the spec"
            for error in min(attempts, key=len, default=()):
                yield from _describe_schema_error(error, frame.route)


def _distinct(records):
    """The engine polls, and the validator is slow. So exchanges that differ only in headers' values count once."""
    distinct = {}
    for record in records:
        if isinstance(record, Frame):
            distinct[record] = record
        else:
            sent, reply = record.request, record.reply
            distinct[record.route, str(sent.query), *sent.headers, sent.body, reply.status, reply.body] = record
    return distinct.values()


def _is_of_another_kind(error):
    return list(error.path) in ([], ["event_type"]) and error.validator in ("type", "const", "enum")


def _tightened(spec):
    """Names each schema, for the findings, and forbids the fields that it does not list."""

    def tighten(schema, name):
        if "properties" in schema:
            schema["x-name"] = name
            schema.setdefault("additionalProperties", False)
        for field, inner in schema.get("properties", {}).items():
            tighten(inner, f"{name}.{field}")
        if "items" in schema:
            tighten(schema["items"], name)

    for name, schema in spec["components"]["schemas"].items():
        tighten(schema, name)
    return spec


def _describe(error, subject):
    while error.__cause__:
        error = error.__cause__
    if not isinstance(error, InvalidSchemaValue):
        yield f"{subject}: {error}"
        return
    for each in error.schema_errors:
        yield from _describe_schema_error(each, subject)


def _describe_schema_error(error, subject):
    if error.validator == "additionalProperties":
        fields, problem = error.instance.keys() - error.schema["properties"].keys(), "not in the spec"
    elif error.validator == "required":
        fields, problem = set(error.validator_value) - error.instance.keys(), "missing"
    else:
        place = ".".join(part for part in error.absolute_path if isinstance(part, str))
        problem = f"{error.instance!r} is not listed" if error.validator == "enum" else f"wrong {error.validator}"
        yield f"{subject} {place}".strip() + f": {problem}"
        return
    yield from (f"{error.schema.get('x-name', subject)}.{field}: {problem}" for field in fields)
