"""What a scan found. Nothing here needs PyTorch."""

from __future__ import annotations

import operator
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from geomattn.errors import GeomattnError, suggestion
from geomattn.models.heatmap import heat_map
from geomattn.models.scan_files import read_fields, save_scan
from geomattn.models.scan_schema import NUMBERS, SIZES
from geomattn.program.constant import as_array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scan:
    r"""The result of `scan`. Arrays have shape (layers, heads, tokens) unless stated.

    A curvature $R$ that is not NaN has an estimated error below
    $10^{-6} \max(|R|, 1/\ell^2)$, where $\ell^2$ is the largest of 1, $\|g\|$ and
    $\|\mu\|^2$.

    Attributes
    ----------
    model, text : str
        What was scanned. The text is empty for ``inputs``.
    tokens : tuple of str
        The tokens, as the tokenizer spells them; without one, their ids or else their positions.
    layers : tuple of int
        The model's number for each entry of the first axis.
    projected : bool
        Whether the heads were measured after the output projection.
    directions : ndarray, shape (layers, k, d_model), or None
        The plane of each layer. A CSV file does not hold it.
    curvature : ndarray
        The scalar curvature; twice the Gaussian curvature on a plane.
    frozen_pattern, frozen_gate, frozen_norm : ndarray
        The same with the attention weights, the gate, or the scale of the layer's norm held still. Where the
        model has no such part, it equals ``curvature``.
    rank, condition : ndarray
        The numerical rank of the metric, and its largest eigenvalue over its smallest, in an orthonormal
        basis of the plane. The condition is NaN where the rank is below k.
    entropy : ndarray
        $-\sum_j a_j \log a_j$ of the attention weights, in nats.
    reason, frozen_pattern_reason, frozen_gate_reason, frozen_norm_reason : ndarray of str
        Empty where that curvature has a value, and otherwise "degenerate", "unreliable", "no plane" or
        "not computed".
    output_size, area_element : ndarray
        $\|\mu\|$, and $\sqrt{\det g}$ in an orthonormal basis of the plane, which is 0 where the rank
        is below k.
    second_form_squared : ndarray
        $\|II\|^2$, the squared size of the second fundamental form. It has the units and the accuracy
        of $R$, and is NaN where the rank is below k or rounding would spoil it.
    output_dimension : ndarray
        The dimension of the space that the head writes into; see `fills_output`. This and the three
        before it are NaN in a scan that was saved in format version 1.

    Examples
    --------
    >>> from geomattn.models import scan
    >>> result = scan("distilbert/distilgpt2", "The cat sat on the mat.", layers=2)
    >>> result.tokens[:2], result.median().shape
    (('The', 'Ġcat'), (1, 12))
    >>> float(result.frozen_norm[0, 0, 0])  # the first token sees only itself, and then the head is affine
    0.0
    """

    model: str
    text: str
    tokens: tuple[str, ...]
    layers: tuple[int, ...]
    projected: bool
    directions: np.ndarray | None
    curvature: np.ndarray
    frozen_pattern: np.ndarray
    frozen_gate: np.ndarray
    frozen_norm: np.ndarray
    rank: np.ndarray
    condition: np.ndarray
    entropy: np.ndarray
    reason: np.ndarray
    frozen_pattern_reason: np.ndarray
    frozen_gate_reason: np.ndarray
    frozen_norm_reason: np.ndarray
    output_size: np.ndarray = None  # type: ignore[assignment]
    output_dimension: np.ndarray = None  # type: ignore[assignment]
    area_element: np.ndarray = None  # type: ignore[assignment]
    second_form_squared: np.ndarray = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        for name in SIZES:
            if getattr(self, name) is None:
                object.__setattr__(self, name, np.full(np.shape(self.curvature), np.nan))

    @property
    def fills_output(self) -> np.ndarray:
        """Where the slice fills the head's output space, so that the curvature is 0 whatever the head does.

        >>> from geomattn.models import scan
        >>> bool(scan("distilbert/distilgpt2", "The cat sat.", layers=0).fills_output.any())
        False
        """
        return (self.rank == self.output_dimension) & (self.curvature == 0)

    def __repr__(self) -> str:
        layers, heads, tokens = self.curvature.shape
        missing = np.isnan(self.curvature).sum()
        return f"<Scan of {self.model}: {layers} layers, {heads} heads, {tokens} tokens, {missing} NaN>"

    def median(self, quantity: str = "curvature") -> np.ndarray:
        """The median of a quantity over the tokens at which it has a value, with shape (layers, heads).

        A curvature keeps its sign, so the median can be near 0 for a head that is strongly curved both ways.
        To compare heads, see `plot`.

        >>> from geomattn.models import scan
        >>> scan("distilbert/distilgpt2", "The cat sat.", layers=0).median("entropy").shape
        (1, 12)
        """
        return _median_over_tokens(self._numbers(quantity))

    def plot(self, quantity: str = "curvature", *, token: int | None = None, ax: Any = None) -> Any:
        """Draw a layer-by-head heat map, and return its Matplotlib figure.

        Parameters
        ----------
        quantity : str
            The name of any numeric array. Curvatures get a logarithmic scale; NaN is grey.
        token : int, optional
            The position to show, with its sign. By default, the median of the absolute value over the tokens
            after the first, which in a causal model attends only to itself.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Examples
        --------
        >>> from geomattn.models import scan
        >>> figure = scan("distilbert/distilgpt2", "The cat sat.", layers=0).plot("entropy", token=-1)
        >>> type(figure).__name__
        'Figure'
        """
        if token is None:
            values, over = median_magnitude(self._numbers(quantity))
            return heat_map(
                self.model, self.layers, quantity, values, f"median over {over}", ax, signed=False
            )
        token = checked_index("token", token, len(self.tokens))
        values = self._numbers(quantity)[..., token]
        return heat_map(
            self.model,
            self.layers,
            quantity,
            values,
            f"token {token}, {self.tokens[token]!r}",
            ax,
            signed=True,
        )

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a ``.csv``, ``.json`` or ``.npz`` file, which `load_scan` reads.

        >>> import tempfile
        >>> from geomattn.models import scan
        >>> result = scan("distilbert/distilgpt2", "The cat sat.", layers=0)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     result.save(Path(folder, "cat.json")).name
        'cat.json'
        """
        return save_scan(self, path)

    def _numbers(self, quantity: str) -> np.ndarray:
        if quantity not in NUMBERS:
            raise GeomattnError(f"a scan has no quantity {quantity!r}. {suggestion(quantity, NUMBERS)}")
        return getattr(self, quantity).astype(float)


def load_scan(path: str | os.PathLike[str]) -> Scan:
    """Read a scan from a ``.csv``, ``.json`` or ``.npz`` file of `Scan.save`. PyTorch is not needed.

    A CSV file may have been through a spreadsheet: other separators, decimal commas, sorted rows, added
    columns and titles are all read.

    Examples
    --------
    >>> import tempfile
    >>> from geomattn.models import scan
    >>> result = scan("distilbert/distilgpt2", "The cat sat on the mat.", layers=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     again = load_scan(result.save(f"{folder}/cat.csv"))
    >>> again.tokens == result.tokens
    True
    """
    return Scan(**read_fields(path))


def median_magnitude(values: np.ndarray) -> tuple[np.ndarray, str]:
    """The summary of each head in pictures and tables, and the words for the tokens that it covers."""
    if values.shape[-1] == 1:
        return np.abs(values[..., 0]), "the only token"
    return _median_over_tokens(np.abs(values[..., 1:])), "the tokens after the first"


def _median_over_tokens(values: np.ndarray) -> np.ndarray:
    return np.ma.median(np.ma.masked_invalid(values), axis=-1).filled(np.nan)


def checked_index(what: str, index: Any, count: int) -> int:
    """A position among ``count``; a negative one counts from the end."""
    as_array(index, what)  # refuses a masked one
    try:
        number = operator.index(None if isinstance(index, bool) else index)  # type: ignore[arg-type]
    except TypeError:
        raise GeomattnError(
            f"a {what} must be a whole number from 0 to {count - 1}, not {index!r}."
        ) from None
    if not -count <= number < count:
        raise GeomattnError(f"{what} {number} is out of range: there are {count}, numbered 0 to {count - 1}.")
    return number % count
