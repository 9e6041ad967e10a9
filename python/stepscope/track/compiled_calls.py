"""Finds the steps of a JAX script from its calls of compiled functions."""

import re
import threading
from types import SimpleNamespace
from typing import Any

from stepscope.sdk.base.problems import describe, warn_once
from stepscope.track.tracked import TRACKED

_MOST_FUNCTIONS = 1000
_CALLS_OF_A_LOOP = 2
# JAX's own operators, such as jnp.add, are compiled functions too.
_OPERATORS = re.compile(r"jax\.(?!_src\.(pmap|shard_map))")


class _Calls:
    """A training step returns the model's whole state. So of the functions that are called again
    and again, the one that returns the most arrays, and then bytes, ends each step."""

    def __init__(self, jax: Any) -> None:
        self._leaves = jax.tree.leaves
        self._thread = threading.main_thread().ident
        self._calls: dict[Any, int] = {}
        self._leader: Any = None
        self._leader_size = (0, 0)

    def after_call(self, compiled: Any, _arguments: Any, _keywords: Any, results: Any) -> None:
        if threading.get_ident() != self._thread:
            return
        try:
            if compiled is not self._leader:
                self._consider(compiled, results)
            if compiled is self._leader:
                TRACKED.next_step()
        except Exception as error:
            warn_once(f"a step is not marked: {describe(error)}")

    def _consider(self, compiled: Any, results: Any) -> None:
        if len(self._calls) > _MOST_FUNCTIONS:
            self._calls.clear()
        calls = self._calls[id(compiled)] = self._calls.get(id(compiled), 0) + 1
        if calls != _CALLS_OF_A_LOOP or _OPERATORS.match(getattr(compiled._fun, "__module__", "")):
            return
        arrays = self._leaves(results)
        size = (len(arrays), sum(getattr(array, "nbytes", 0) for array in arrays))
        if size > self._leader_size:
            self._leader, self._leader_size = compiled, size


def follow_jax(jax: Any) -> None:
    def on_span(event: str, *_times: float, **_details: object) -> None:
        # By now the job has started its backend, and knows its rank.
        if event.endswith("/backend_compile_duration"):
            TRACKED.start()

    jax.monitoring.register_event_time_span_listener(on_span)
    # This is the hook behind jax_debug_nans. It leaves the compiled functions as they are.
    api, hook = jax._src.api, _Calls(jax).after_call
    setting = api._post_hook_state
    setting.set_global(hook)
    # JAX clears the hook whenever it switches that option, even for a moment.
    api._post_hook_state = SimpleNamespace(
        set_global=lambda theirs: setting.set_global(theirs or hook),
        set_local=lambda theirs: setting.set_local(theirs or hook),
    )
