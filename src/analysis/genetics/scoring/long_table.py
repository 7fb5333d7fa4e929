"""Writes scores as one Parquet table, with a row for each person and score."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.genetics.scoring.cohorts import CohortScore, ScoredCohort
from analysis.genetics.scoring.matching import KEYS
from analysis.runtime.files import atomic

_LABELS = ["cohort", "id", *KEYS]
_VALUES = ["raw", "z", "percentile"]
_FILTERS = ["trait", "cohort"]  # plain text: a reader skips no row group by a categorical column
SCHEMA = pa.schema(
    [(name, pa.string() if name in _FILTERS else pa.dictionary(pa.int32(), pa.string())) for name in _LABELS]
    + [(name, pa.float64()) for name in _VALUES]
)


def write_long_table(file: Path, scored: Sequence[CohortScore], cohorts: Mapping[str, ScoredCohort]) -> None:
    """Write a row group for each trait and cohort, without the people who lack a score."""
    blocks = defaultdict(list)
    for each in scored:
        blocks[each.trait, each.cohort].append(each)
    options = {"use_dictionary": _LABELS, "dictionary_pagesize_limit": 1 << 30, "write_statistics": _FILTERS}
    options |= {"compression": "zstd", "use_byte_stream_split": _VALUES}
    with atomic(file) as partial, pq.ParquetWriter(partial, SCHEMA, **options) as writer:
        for (_, cohort), block in blocks.items():
            ids = pa.array(cohorts[cohort].people["id"].tolist(), pa.string())
            writer.write_table(pa.Table.from_batches([_rows(each, ids) for each in block]), row_group_size=1 << 26)


def _rows(scored: CohortScore, ids: pa.Array) -> pa.RecordBatch:
    people = np.flatnonzero(~np.isnan(scored.raw)).astype(np.int32)
    first = pa.array(np.zeros(len(people), np.int32))
    columns = {name: pa.DictionaryArray.from_arrays(first, [getattr(scored, name)]) for name in ("discovery", "score")}
    columns |= {name: pa.repeat(getattr(scored, name), len(people)) for name in _FILTERS}
    for name in _VALUES:
        values = getattr(scored, name)
        columns[name] = values if len(people) == len(ids) else values[people]
    return pa.record_batch(columns | {"id": pa.DictionaryArray.from_arrays(people, ids)}, SCHEMA)
