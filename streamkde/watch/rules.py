"""The file of `--rules`: settings by patterns of sensor and column."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamkde.models.monitor.rules import ColumnRule, is_ignored, matches

_PATTERNS = ("sensor", "column")
_MOST_KEYS_REMEMBERED, _LONGEST_KEY_REMEMBERED = 100_000, 200


@dataclass(frozen=True)
class Rules:
    """Where several set the same thing, the later wins."""

    entries: tuple[dict[str, Any], ...] = ()
    # A sensor that is ignored has no monitor, and so is asked about at each reading.
    _ignored: dict[str | None, bool] = field(default_factory=dict, compare=False)

    def _about(self, key: str | None) -> list[dict[str, Any]]:
        return [rule for rule in self.entries if matches(rule.get("sensor", "*"), key or "")]

    def ignores(self, key: str | None) -> bool:
        if (known := self._ignored.get(key)) is None:
            if len(self._ignored) >= _MOST_KEYS_REMEMBERED:
                self._ignored.clear()
            known = self._is_wholly_ignored(key)
            if len(key or "") <= _LONGEST_KEY_REMEMBERED:
                self._ignored[key] = known
        return known

    def _is_wholly_ignored(self, key: str | None) -> bool:
        said = [rule for rule in self._about(key) if "ignore" in rule]
        whole = [i for i, rule in enumerate(said) if rule.get("column", "*") == "*"]
        return bool(whole) and all(rule["ignore"] for rule in said[whole[-1] :])

    def ignores_cell(self, key: str | None, column: str) -> bool:
        return is_ignored(self.for_sensor(key), column)

    def unused(self, sensors: dict[str | None, list[str]]) -> list[str]:
        """A remark on each rule that fits none of these columns, as a mistyped one does."""
        return [
            f"rule {number} of --rules fits no sensor and column that was read"
            for number, rule in enumerate(self.entries, 1)
            if not rule.get("ignore")
            and not any(
                matches(rule.get("sensor", "*"), key or "")
                and matches(rule.get("column", "*"), name)
                for key, columns in sensors.items()
                for name in columns
            )
        ]

    def for_sensor(self, key: str | None) -> list[tuple[str, dict[str, Any]]]:
        return [(rule.get("column", "*"), _settings(rule)) for rule in self._about(key)]


def read_rules(path: str) -> Rules:
    try:
        text = Path(path).read_text("utf-8-sig")
        found = tomllib.loads(text)
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}") from None
    for name, entries in found.items():
        if (
            name != "rule"
            or not isinstance(entries, list)
            or not all(type(e) is dict for e in entries)
        ):
            line = _line_of(text, 0, name)
            raise ValueError(f"{path}, line {line}: each rule must start with a line [[rule]]")
    for number, rule in enumerate(found.get("rule", []), 1):
        checked: dict[str, Any] = {}
        for key, value in rule.items():
            try:
                if key in _PATTERNS and not isinstance(value, str):
                    raise ValueError(f'{key} must be a pattern in quotes, such as "pump*"')
                checked[key] = value
                ColumnRule(_settings(checked))
            except (TypeError, ValueError) as error:
                raise ValueError(f"{path}, line {_line_of(text, number, key)}: {error}") from None
        if not _settings(rule):
            raise ValueError(
                f"{path}, line {_line_of(text, number, 'rule')}: this rule sets nothing"
            )
    return Rules(tuple(found.get("rule", [])))


def _settings(rule: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in rule.items() if key not in _PATTERNS}


def _line_of(text: str, rule: int, key: str) -> int:
    """Of a key in the rule of this number. The parser keeps no lines."""
    headers = [0, *(m.start() for m in re.finditer(r"^[ \t]*\[\[\s*rule\s*\]\]", text, re.M))]
    start = headers[rule] if rule < len(headers) else 0
    found = re.compile(rf"^[ \t\[\"']*{re.escape(key)}(?![\w-])", re.M).search(text, start)
    return text.count("\n", 0, found.start() if found else start) + 1
