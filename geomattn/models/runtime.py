"""Settings of PyTorch and transformers without which a measurement would hang or fail."""

from __future__ import annotations

import multiprocessing
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch

_SWITCHING = threading.Lock()
_SWITCHED = ExitStack()
_users = 0


def survive_fork() -> None:
    """A forked worker inherits PyTorch's pool without its threads, and would wait for them for ever."""
    if multiprocessing.parent_process() and multiprocessing.get_start_method(allow_none=True) == "fork":
        torch.set_num_threads(1)


@contextmanager
def reference_kernels() -> Iterator[None]:
    """Have transformers run its own PyTorch code in place of ``causal_conv1d`` and ``fla``.

    Those packages have neither float64 nor forward derivatives, and are used whenever they are installed.
    The one switch is the test for an export, so that is patched until the last thread has left.
    """
    global _users
    with _SWITCHING:
        if not _users and (kernels := sys.modules.get("transformers.integrations.hub_kernels")):
            _SWITCHED.enter_context(
                patch.object(kernels, "is_torchdynamo_exporting", lambda: True, create=True)
            )
        _users += 1
    try:
        yield
    finally:
        with _SWITCHING:
            _users -= 1
            if not _users:
                _SWITCHED.close()
