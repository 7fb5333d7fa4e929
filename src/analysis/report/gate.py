"""The earlier calls, until every notebook declares its columns."""

from typing import Any

from analysis.privacy.tables import Gated
from analysis.report.show import Show


class Gate(Show):
    private = property(lambda self: self.gate.private)
    few = property(lambda self: 20 * self.gate.private)

    def is_private(self, cohort: Any = None) -> bool:
        return self.gate._covers(cohort)

    def withhold(self, counts: Any) -> None:
        pass

    def clean(self, text: str) -> str:
        return self.gate.name(text)

    def safe(self, table: Any, **old: Any) -> Gated:
        return self.gate.table(table)

    def table(self, table: Any, name: Any, caption: str = "", /, **values: Any) -> Gated:
        if not isinstance(values.get("shares", {}), dict):
            del values["shares"]
        return super().table(table, name, caption, **values)
