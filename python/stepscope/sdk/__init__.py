"""The training-side SDK. `stepscope` exports what is public of it.

Its first rule is that it never crashes, blocks or slows the job. The training thread only reads the
clock and appends to queues; threads of the SDK's own read devices, encode and write.
"""
