"""The training-side SDK. Its public names are exported by `stepscope`.

The SDK must never crash, block or slow the job. So the training thread only reads the clock and
appends to queues, while background threads read devices, encode and write.

Each folder imports only those before it in this list: config, base, job, metrics, profilers,
capture, runs, shutdown, api.
"""
