"""Add columns for each of a row's places."""

from dataclasses import dataclass, replace

import pyarrow as pa

from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.files.listing import InputFile
from mlpmds_cli.io.points.batches import PointBatch
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.model.model import Model
from mlpmds_cli.settings import ReadOptions
from mlpmds_cli.stages.project.additions import Added, Addition, Forward


@dataclass(frozen=True)
class EachEnd:
    """The columns of `forward` once for each place, under that place's prefix."""

    forward: Forward
    prefixes: tuple[str, ...]

    @property
    def model(self) -> Model:
        return self.forward.model

    @property
    def adds_geometry(self) -> bool:
        return self.forward.adds_geometry

    def open(self, files: list[InputFile], read: ReadOptions, once: bool = False) -> PointSource:
        return self.forward.open(files, read, once)

    def record(self, source: PointSource) -> Record:
        return self.forward.record(source)

    def extend(self, schema: pa.Schema) -> pa.Schema:
        for prefix in self.prefixes:
            schema = replace(self.forward, prefix=self.forward.prefix + prefix).extend(schema)
        return schema

    def __call__(self, batch: PointBatch) -> Added:
        added = list(map(self.forward, batch.ends))
        columns = [column for each in added for column in each.columns]
        return Added(columns, *map(sum, zip(*(each[1:] for each in added), strict=True)))


def for_each_end(addition: Addition, source: PointSource) -> Addition:
    """The addition, repeated if the source's rows have several places."""
    if isinstance(addition, Forward) and len(source.prefixes) > 1:
        return EachEnd(addition, source.prefixes)
    return addition
