"""GitHub's published GraphQL and REST schemas, from the pinned @octokit packages, and its rules for a query's price."""

import json
import re
from functools import cache

import graphql
from openapi_schema_validator import OAS30Validator

_BLANK = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


class Schemas:
    def __init__(self, tools):
        octokit = tools / "node_modules/@octokit"
        introspection = json.loads((octokit / "graphql-schema/schema.json").read_bytes())
        self.graphql = graphql.build_client_schema(introspection.get("data", introspection), assume_valid=True)
        for name in ("CheckRun", "WorkflowRun"):  # GitHub sends ids of over 32 bits, although it types them as Int.
            self.graphql.type_map[name].fields["databaseId"].type = self.graphql.type_map["BigInt"]
        self._rest = json.loads((octokit / "openapi/generated/api.github.com.json").read_bytes())

    @cache  # noqa: B019
    def document(self, query):
        document = graphql.parse(query)
        assert not (errors := graphql.validate(self.graphql, document)), errors
        return document

    def points(self, document, variables):
        """A connection is fetched once for each parent that it could have; 100 fetches are a point."""
        (operation,) = (node for node in document.definitions if node.kind == "operation_definition")
        fragments = {node.name.value: node for node in document.definitions if node is not operation}
        fetches = nodes = 0

        def walk(selections, parent, times):
            nonlocal fetches, nodes
            for node in selections.selections:
                if node.kind != "field":
                    fragment = fragments[node.name.value] if node.kind == "fragment_spread" else node
                    walk(fragment.selection_set, self.graphql.get_type(fragment.type_condition.name.value), times)
                elif node.selection_set:
                    field, size = parent.fields[node.name.value], 1
                    kind = graphql.get_named_type(field.type)
                    if kind.name.endswith("Connection"):
                        given = {
                            a.name.value: graphql.value_from_ast_untyped(a.value, variables) for a in node.arguments
                        }
                        size = given.get("first") or given.get("last") or 0
                        assert 1 <= size <= 100, f"{node.name.value} needs a first or last of 1 to 100"
                        fetches, nodes = fetches + times, nodes + times * size
                    walk(node.selection_set, kind, times * size)

        walk(operation.selection_set, self.graphql.get_root_type(operation.operation), 1)
        assert nodes <= 500_000
        return max(1, int(fetches / 100 + 0.5))

    def check_request(self, method, template, request):
        operation = self._rest["paths"][template][method.lower()]
        allowed = {self._resolve(parameter)["name"] for parameter in operation.get("parameters", ())}
        assert request.query.keys() <= allowed, request.query
        if request.body:
            schema = self._resolve(operation["requestBody"]["content"]["application/json"]["schema"])
            assert request.json.keys() <= schema["properties"].keys(), request.json
            self._validate(schema, request.json)

    def reply(self, method, template, status, given):
        """`given`, with blanks for the other fields that this reply must have, and checked against its schema."""
        response = self._resolve(self._rest["paths"][template][method.lower()]["responses"][str(status)])
        schema = response["content"]["application/json"]["schema"]
        body = self._fill(schema, given)
        self._validate(schema, body)
        return body

    def _validate(self, schema, value):
        OAS30Validator({**schema, "components": self._rest["components"]}).validate(value)

    def _resolve(self, node):
        while "$ref" in node:
            section, name = re.fullmatch(r"#/components/(.+)/(.+)", node["$ref"]).groups()
            node = self._rest["components"][section][name]
        return node

    def _fill(self, schema, given=...):
        schema = self._resolve(schema)
        if given is None or (given is ... and schema.get("nullable")):
            return None
        if choices := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
            objects = [choice for choice in choices if choice.get("type") != "string"]
            return self._fill((objects if isinstance(given, dict) else choices)[0], given)
        if given is ...:
            given = schema["enum"][0] if "enum" in schema else _BLANK[schema.get("type", "object")]
        if isinstance(given, list):
            return [self._fill(schema["items"], item) for item in given]
        if isinstance(given, dict):
            names = dict.fromkeys([*schema.get("required", ()), *given])
            return {name: self._fill(schema["properties"][name], given.get(name, ...)) for name in names}
        return given


load_schemas = cache(Schemas)
