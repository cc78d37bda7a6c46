"""Writes the JSON Schemas in this folder from the models that read the files."""

import json
from pathlib import Path

from lab.settings.sections import Config
from lab.topology import LabConfig


def schemas():
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        # Other tools share the settings file, so an unknown top-level section is no error.
        "overseer.schema.json": dialect | Config.model_json_schema() | {"additionalProperties": True},
        "lab.schema.json": dialect | LabConfig.model_json_schema(),
    }


if __name__ == "__main__":
    for name, schema in schemas().items():
        Path(__file__).with_name(name).write_text(json.dumps(schema, indent=2) + "\n")
