"""A model server's requests and batches."""

from support.inference import server
from support.program import ask, column, pick


def test_latency_of_requests_and_batches(tmp_path):
    answer = ask("inference", server().write(tmp_path))
    first = answer.requests[0]
    assert pick(first, "model", "latency_ms", "device_ms", "batching_delay_ms", "batch_size") == (
        "ranker:1",
        13,
        4,
        3,
        2,
    )
    assert column(answer.batches, "padding") == [0, 0, 0, 0, 6]
    rows = [
        pick(r, "batch_size", "count", "p50_ms", "p99_ms")
        for r in answer.latency
        if r["level"] == "request"
    ]
    assert rows == [(None, 10, 14, 17), (2, 8, 13, 16), (8, 2, 15, 17)]
