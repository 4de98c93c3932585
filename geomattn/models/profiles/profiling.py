"""A profile of a model: the texts stream through the workers into a tally."""

from __future__ import annotations

import copy
import dataclasses
import hashlib
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from itertools import chain, islice
from operator import length_hint
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from geomattn.arrays import require_count
from geomattn.errors import GeomattnError, SingularPointWarning
from geomattn.models.corpus_run import check_each, check_executor, claim, refusal, run_jobs
from geomattn.models.profiles.summary import Profile, load_profile
from geomattn.models.profiles.tally import OneText, Tally, summarise
from geomattn.models.scanning import open_model
from geomattn.progress import progress as shown

if TYPE_CHECKING:
    from geomattn.models.loading import GivenModel, GivenTokenizer, OpenModel

Item: TypeAlias = str | Mapping[str, object]
Job: TypeAlias = tuple[int, Item]  # The number of a text picks its slices.

_DIMENSION = 8
_MOST_SLICES = 1024
_SO_FAR = "profile.json"
# A head that has lost more than this share of its entries is named in a warning.
_TOLERABLE_LOSS = 0.1


def profile(
    model: GivenModel,
    texts: Iterable[Item],
    *,
    seed: int = 0,
    slices: int = 4,
    dimension: int | None = None,
    layers: int | Iterable[int] | None = None,
    untrained: bool = False,
    revision: str | None = None,
    tokenizer: GivenTokenizer = None,
    executor: Executor | None = None,
    folder: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Profile:
    r"""Give each attention head a number with no units and an interval, over a corpus and many slices.

    At each token, `scan` measures the scalar curvature $R$ and the squared size $\|II\|^2$ of the second
    fundamental form, on random slices of the layer's input. A text's value is the mean of $R / \|II\|^2$
    over its slices and its tokens after the first, and the profile is the mean of those values. Each text
    has slices of its own, so the spread between texts holds both sources of chance.

    Parameters
    ----------
    model, layers, revision, tokenizer, progress
        As for `scan`. For workers in other processes give a hub name or a folder, which each loads once.
    texts : iterable of str or of mappings
        A mapping is the ``inputs`` of `scan`, such as ``{"pixel_values": x}``. The iterable is read once, a
        little ahead of the work. A list is checked whole before any work.
    seed : int
        Picks the slices, which are the same for every model of one width, and the weights of ``untrained``.
    slices : int
        How many to draw for each text and layer.
    dimension : int, optional
        Of a slice: from 2 to one less than the size of a head. By default 8, or half of a head if that is
        less. Values at different dimensions do not compare.
    untrained : bool
        Measure a random initialisation of this transformers model in place of its weights.
    executor : concurrent.futures.Executor, optional
        A pool of threads or processes, or a Dask client's ``get_executor()``. By default, this thread.
    folder : str or path, optional
        Keeps the profile so far, as ``profile.json``, and a second call resumes from it. Texts may be added
        at the end; other weights, settings or texts are refused.

    Returns
    -------
    Profile

    Examples
    --------
    >>> found = profile("distilbert/distilgpt2", ["The cat sat.", "A dog ran."], layers=[0, 1], slices=1)
    >>> found.value.shape, bool((found.low < found.value).all() and (found.value < found.high).all())
    ((2, 12), True)
    """
    # Iterating over a data frame would give the names of its columns.
    if (
        isinstance(texts, str | bytes | Mapping)
        or not isinstance(texts, Iterable)
        or getattr(texts, "ndim", 1) != 1
    ):
        raise GeomattnError(
            f"texts must be a list or another iterable of texts, not {type(texts).__name__}. Put a single "
            "text or mapping of inputs in a list; of a table give one column, and of a file its lines."
        )
    seed = require_count("seed", seed, least=0, most=2**63 - 1)
    slices = require_count("slices", slices, most=_MOST_SLICES)
    dimension = None if dimension is None else require_count("dimension", dimension, least=2)
    check_executor(executor)
    total, stream = length_hint(texts), iter(texts)
    if not (first := list(islice(stream, 1))):
        raise GeomattnError("texts is empty. Give at least one text, or two for an interval.")

    reopen = partial(_open, model, tokenizer, revision, seed if untrained else None)
    opened = reopen()
    check_each(partial(_arguments, opened), texts if isinstance(texts, Sequence) else first)
    chosen = opened.checked_layers(layers)
    shapes = [opened.layout.layers[index] for index in chosen]
    dimension = _checked_dimension(dimension, min(shape.head_size for shape in shapes))

    jobs, tally = _numbered(opened, chain(first, stream)), Tally.empty(len(chosen), shapes[0].heads)
    if folder is not None:
        settings = {"layers": chosen, "dimension": dimension, "slices": slices, "seed": seed}
        claim(Path(folder), opened, {"format": "profile", **settings}, _SO_FAR)
        tally = _resumed(Path(folder), jobs) or tally

    so_far = partial(Profile, opened.name, chosen, dimension, slices, seed, tally)
    work = partial(_measure, seed=seed, slices=slices, dimension=dimension, layers=chosen)
    with closing(run_jobs(work, jobs, opened, reopen, executor, folder, in_order=True)) as results:
        left = max(total - tally.texts, 0)
        for digest, one in shown(results, "Profiling texts", left) if progress else results:
            tally.add(one, digest)
            if folder is not None:
                so_far().save(Path(folder, _SO_FAR))
    _warn_of_losses(result := so_far())
    return result


def _open(model: GivenModel, tokenizer: GivenTokenizer, revision: str | None, seed: int | None) -> OpenModel:
    """With a ``seed``, the weights are drawn afresh, and alike in every process."""
    opened = open_model(model, tokenizer, revision=revision)
    if seed is None:
        return opened
    import torch

    if not opened.is_from_transformers:
        raise GeomattnError(
            f"untrained needs a transformers model, whose configuration says how to initialise it, and "
            f"{opened.name} is not one. Build a new module yourself, and profile that."
        )
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        fresh = type(opened.body)(copy.deepcopy(opened.body.config)).eval()
    fresh.to(opened.device)
    return dataclasses.replace(opened, name=f"{opened.name} (untrained)", whole=fresh, body=fresh)


def _checked_dimension(dimension: int | None, head_size: int) -> int:
    reason = f"a head has {head_size} channels, and a slice that fills them is trivially flat"
    if head_size <= 2:
        raise GeomattnError(f"{reason}. A profile needs heads of three channels or more.")
    if dimension is None:
        dimension = min(_DIMENSION, max(2, head_size // 2))
        if dimension < _DIMENSION:
            warnings.warn(
                f"the slices have {dimension} dimensions and not {_DIMENSION}: {reason}. To choose, give the "
                "dimension.",
                RuntimeWarning,
                stacklevel=3,
            )
    elif dimension >= head_size:
        raise GeomattnError(f"dimension must be from 2 to {head_size - 1}, not {dimension}: {reason}.")
    return dimension


def _arguments(opened: OpenModel, item: Item) -> Mapping[str, object]:
    if not isinstance(item, str | Mapping):
        raise GeomattnError(
            f"each must be a string or a mapping such as {{'input_ids': ...}}, not {type(item).__name__}."
        )
    return opened.prompt(item).arguments


def _numbered(opened: OpenModel, items: Iterable[Item]) -> Iterator[tuple[str, Job]]:
    """Each job, after a digest of all that the model will have read by its end."""
    import torch

    digest = hashlib.sha256()
    for index, item in enumerate(items):
        try:
            arguments = _arguments(opened, item)
        except GeomattnError as error:
            raise GeomattnError(refusal(index, item, error)) from error
        for name, value in sorted(arguments.items()):
            if isinstance(value, torch.Tensor):
                digest.update(value.double().numpy(force=True).tobytes())
                value = tuple(value.shape)
            digest.update(repr((index, name, value)).encode())
        yield digest.hexdigest(), (index, item)


def _resumed(folder: Path, jobs: Iterator[tuple[str, Job]]) -> Tally | None:
    """The tally in the folder, if there is one. The jobs that it covers are used up."""
    if not (folder / _SO_FAR).exists():
        return None
    tally = load_profile(folder / _SO_FAR)._tally
    if next(islice(jobs, tally.texts - 1, None), ("",))[0] != tally.digest:
        raise GeomattnError(
            f"{folder} holds the profile of {tally.texts} texts, and these texts do not begin with the same "
            "tokens. Keep the texts in their order and add new ones at the end, or choose a new folder."
        )
    return tally


def _measure(
    opened: OpenModel, job: Job, *, seed: int, slices: int, dimension: int, layers: list[int]
) -> OneText:
    from geomattn.models.slices import scan_slices

    index, item = job
    try:
        found = scan_slices(
            opened, item, seed=[seed, index], slices=slices, dimension=dimension, layers=layers
        )
    except GeomattnError as error:
        raise GeomattnError(refusal(index, item, error)) from error
    arrays = found.curvature, found.second_form_squared, found.output_dimension <= dimension
    tokens = _not_padding(opened, item, found.curvature.shape[-1])
    return summarise(*(array[..., tokens] for array in arrays))


def _not_padding(opened: OpenModel, item: Item, length: int) -> np.ndarray:
    """A scan measures padding too, which would weigh on a mean."""
    import torch

    mask = _arguments(opened, item).get("attention_mask")
    if opened.is_from_transformers and isinstance(mask, torch.Tensor) and mask.shape == (1, length):
        return mask[0].bool().numpy(force=True)
    return np.ones(length, bool)


def _warn_of_losses(found: Profile) -> None:
    notes = []
    if found.short_texts:
        notes.append(f"{found.short_texts} of {found.texts} texts have only one token, and so no value")
    if (poor := found.undefined > _TOLERABLE_LOSS * found.entries).any():
        heads = [f"{found.layers[row]}.{head}" for row, head in np.argwhere(poor)]
        causes = [reason for reason, counts in found.reasons.items() if counts[poor].any()]
        notes.append(
            f"more than {_TOLERABLE_LOSS:.0%} of the entries are undefined ({'; '.join(causes)}) in these "
            f"heads, as layer.head, whose values cover only the rest: {', '.join(heads[:8])}"
            + f" and {len(heads) - 8} more"
            * (len(heads) > 8)
        )
    for note in notes:
        warnings.warn(f"{note}.", SingularPointWarning, stacklevel=3)
