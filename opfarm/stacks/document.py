"""A YAML file in which every scalar stays text, so that 3.10 is never 3.1, and every value remembers its place."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import yaml

from opfarm.errors import UsageError, unknown

MOST_BYTES = 64 << 10
MOST_VALUES = 20_000  # with aliases expanded
MOST_LEVELS = 12

Where = tuple[str | int, ...]

_SHAPES = {"object": "keys with values", "array": "a list, such as [a, b]"}


class Document:
    def __init__(self, path: Path, caseless: Collection[str] = ()) -> None:
        """Keys are read in lower case, and so is everything under the keys in `caseless`."""
        self.path, self._caseless = path, set(caseless)
        self._marks: dict[Where, Any] = {}
        self._values = 0
        try:
            with path.open("rb") as file:
                source = file.read(MOST_BYTES + 1)
            if len(source) > MOST_BYTES:
                self.refuse((), f"it is larger than {MOST_BYTES >> 10} KiB")
            root = yaml.compose(source, yaml.BaseLoader)
        except OSError as error:
            self.refuse((), f"it cannot be read: {error.strerror}")
        except RecursionError:
            self.refuse((), "it is nested too deeply")
        except yaml.MarkedYAMLError as error:
            self._marks[()] = error.problem_mark
            self.refuse((), ", ".join(filter(None, [error.context, error.problem])))
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            self.refuse((), f"it is not YAML in UTF-8: {str(error).splitlines()[0]}")
        self.data: Any = self._convert(root, ()) if root else {}

    def refuse(self, where: Iterable[str | int], reason: str) -> NoReturn:
        where = tuple(where)
        mark = self._marks.get(where)
        place = f"{self.path}:{mark.line + 1}:{mark.column + 1}" if mark else str(self.path)
        trail = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:40]}" for step in where).removeprefix(".")
        raise UsageError(": ".join(filter(None, [place, trail, reason])))

    def validate(self, schema: Mapping[str, Any]) -> None:
        from jsonschema import Draft202012Validator  # slow to import

        errors: Iterable[Any] = Draft202012Validator(schema).iter_errors(self.data)
        # A misspelt key is also a missing one, and the spelling is the news.
        if not (error := min(errors, key=lambda error: error.validator == "required", default=None)):
            return
        where, value, rule = tuple(error.absolute_path), error.instance, error.validator_value
        if error.validator == "additionalProperties":
            key = next(key for key in value if key not in error.schema["properties"])
            self.refuse((*where, key), unknown("key", key, error.schema["properties"]))
        if error.validator == "required":
            self.refuse(where, f"the key {next(key for key in rule if key not in value)} is missing")
        if error.validator == "enum":
            self.refuse(where, unknown("choice", str(value), [choice for choice in rule if isinstance(choice, str)]))
        if error.validator == "minItems":
            self.refuse(where, "the list is empty")
        wanted = error.schema.get("title") if "pattern" in error.schema else _SHAPES[rule]
        self.refuse(where, f"expected {wanted}, not {repr(value)[:80]}")

    def _convert(self, node: yaml.Node, where: Where) -> Any:
        self._marks.setdefault(where, node.start_mark)
        self._values += 1
        if len(where) > MOST_LEVELS or self._values > MOST_VALUES:
            self.refuse(where[:2], "it is nested too deeply, or its aliases expand too far")
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*where, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, where)
        return node.value.strip().lower() if self._caseless.intersection(where) else node.value.strip()

    def _mapping(self, node: yaml.MappingNode, where: Where) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                self.refuse(where, "a key is not plain text")
            key = key_node.value.strip().lower().replace("-", "_")
            self._marks[(*where, key)] = key_node.start_mark
            if key in mapping:
                self.refuse((*where, key), "the key is given twice")
            mapping[key] = self._convert(value, (*where, key))
        inherited = mapping.pop("<<", [])
        for parent in inherited if isinstance(inherited, list) else [inherited]:
            if not isinstance(parent, dict):
                self.refuse((*where, "<<"), "only keys with values can be merged")
            mapping = {**parent, **mapping}
        return mapping
