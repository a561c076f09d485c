"""The report of every training run, promoted or not."""

from typing import Any

import msgspec

from recsys.records.values import now
from streams.folder import Folder, keep_models

Report = dict[str, Any]
REPORT_FORMAT = 1
_KEPT = 200


class Reports:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def add(self, report: Report) -> None:
        with self._folder.creating(self._path(str(now()))) as file:
            file.write(msgspec.json.format(msgspec.json.encode({"format": REPORT_FORMAT} | report)))
        for name in self._folder.names("reports", ".json")[:-_KEPT]:
            self._folder.files.rm(self._path(name))

    def all(self) -> list[Report]:
        """Oldest first, each saying whether its model is still `stored`."""
        stored, reports = set(self._folder.names("models", ".zip")), []
        for name in self._folder.names("reports", ".json"):
            try:
                report = msgspec.json.decode(self._folder.files.cat_file(self._path(name)), type=Report)
            except OSError, ValueError:
                continue  # a damaged report must not stop training
            if report.pop("format", None) == REPORT_FORMAT:
                reports.append(report | {"stored": report.get("model") in stored})
        return reports

    def keep_only_model(self, name: str | None) -> None:
        keep_models(self._folder, [name])

    def _path(self, name: str) -> str:
        return f"{self._folder.root}/reports/{name}.json"
