"""One attention score, worked out step by step."""

from __future__ import annotations

from dataclasses import dataclass

import sympy

from geomattn.arrays import as_arrays, require_shapes, vector
from geomattn.bilinear.metrics import scaled_euclidean_metric
from geomattn.bilinear.pairing import lower_index
from geomattn.errors import GeomattnError
from geomattn.exact.tidying import tidy


@dataclass(frozen=True)
class WorkedScore:
    """The steps of `worked_example`. It prints as text, and as mathematics in a notebook.

    Attributes
    ----------
    steps : tuple of (str, str, SymPy object)
        What is done, its formula in LaTeX, and its exact value.

    Examples
    --------
    >>> worked_example().steps[-1]
    ('Add them up', 'S = q^a g_{ab} k^b', 4*sqrt(3)/3)
    """

    steps: tuple[tuple[str, str, sympy.Basic], ...]

    @property
    def score(self) -> sympy.Expr:
        """The score $S = q^a g_{ab} k^b$, which is the value of the last step.

        >>> worked_example().score
        4*sqrt(3)/3
        """
        return self.steps[-1][2]

    def __str__(self) -> str:
        return "\n".join(
            f"{number}. {action}: {value.tolist() if isinstance(value, sympy.MatrixBase) else value}"
            for number, (action, _, value) in enumerate(self.steps, 1)
        )

    def _repr_markdown_(self) -> str:
        return "\n".join(
            f"{number}. {action}: ${formula} = {sympy.latex(value)}$"
            for number, (action, formula, value) in enumerate(self.steps, 1)
        )


def worked_example(q: object = (1, 2, 1), k: object = (2, 1, 0), g: object = None) -> WorkedScore:
    r"""Work out $S = q^a g_{ab} k^b$ exactly. The defaults give $4/\sqrt 3$.

    Parameters
    ----------
    q, k : arrays, shape (d,)
    g : array, shape (d, d), optional
        By default $\delta_{ab}/\sqrt d$.

    Examples
    --------
    >>> worked_example().score == 4 / sympy.sqrt(3)
    True
    """
    q, k, form = as_arrays(q=vector(q), k=vector(k), g=1 if g is None else g, exact=True)
    require_shapes(q=(q, "d"), k=(k, "d"))
    if g is None:
        form = scaled_euclidean_metric(q.shape[-1], exact=True)
    if require_shapes(q=(q, "d"), k=(k, "d"), g=(form, "d d")):
        raise GeomattnError("worked_example shows one score, but got a batch; bilinear_form takes batches.")
    lowered = lower_index(k, form)
    terms = [tidy(term) for term in q * lowered]
    return WorkedScore(
        (
            ("Take the query", "q^a", sympy.Tuple(*q)),
            ("Take the key", "k^b", sympy.Tuple(*k)),
            ("Take the metric", "g_{ab}", sympy.ImmutableMatrix(form)),
            ("Lower the key's index", "k_a = g_{ab} k^b", sympy.Tuple(*lowered)),
            ("Multiply matching components", r"(q^1 k_1, \dots, q^d k_d)", sympy.Tuple(*terms)),
            ("Add them up", "S = q^a g_{ab} k^b", tidy(sympy.Add(*terms))),
        )
    )
