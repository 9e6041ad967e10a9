"""Transfers between TPU slices."""

import pytest

from support.megascale import multislice
from support.program import ask, exactly, pick


@pytest.mark.parametrize(
    ("kind", "sent"), [("ALL_REDUCE", 6e6), ("ALL_GATHER", 3e6), ("REDUCE_SCATTER", 12e6)]
)
def test_bytes_and_times_of_a_transfer(tmp_path, kind, sent):
    (row,) = ask("megascale", multislice(kind).write(tmp_path)).transfers
    assert pick(row, "rendezvous", "count", "bytes") == ("grads", 2, sent)
    assert pick(row, "stall_ms", "slack_ms", "observed_ms", "needed_gbit_per_s") == exactly(
        (1.5, 6, 7.5, sent * 8 / 6e6)
    )
