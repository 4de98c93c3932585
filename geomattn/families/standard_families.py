"""The standard families. Each is given by its density alone, and `fisher_rao` derives the metric."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement

import sympy

from geomattn.arrays import require_count
from geomattn.errors import GeomattnError
from geomattn.families.construct import fisher_rao, from_log_density
from geomattn.families.distances import symmetric_matrix
from geomattn.families.family import Family
from geomattn.families.read_sympy_stats import gaussian_log_density, simplex
from geomattn.program.constant import exact

_LINE, _POSITIVE, _UNIT = (-sympy.oo, sympy.oo), (0, sympy.oo), (0, 1)
_X = sympy.Dummy("x", real=True)
_MU, _SIGMA = sympy.symbols("mu sigma")
_Z = (_X - _MU) / _SIGMA
_MOST_OUTCOMES = 12
_MOST_VARIABLES = 4


def _location_scale(standard: sympy.Expr, domain: dict[sympy.Symbol, object] | None = None) -> Family:
    """The family (1/σ) f((x − μ)/σ), from log f at z = (x − μ)/σ."""
    domain = {_SIGMA: _POSITIVE, **(domain or {})}
    return from_log_density(standard - sympy.log(_SIGMA), [_MU, _SIGMA], {_X: _LINE}, domain)


def _count(value: object, name: str, least: int, most: int) -> int:
    try:
        return require_count(name, value, least=least, most=most)
    except GeomattnError as error:
        raise GeomattnError(f"{error} For a larger family, pass its density to fisher_rao.") from None


def _positive(
    value: object, name: str, taken: list[sympy.Symbol]
) -> tuple[sympy.Expr, dict[sympy.Symbol, object]]:
    """A positive number or a symbol that stands for one, and the range of that symbol."""
    constant = exact(value, name)
    if constant.is_Symbol and constant.name not in [symbol.name for symbol in taken]:
        return constant, {constant: _POSITIVE}
    if not (constant.is_number and constant.is_positive):
        raise GeomattnError(
            f"{name} is {value!r}; expected a positive number, or a name that is not a coordinate's."
        )
    return constant, {}


def normal() -> Family:
    r"""The normal family in (``mu``, ``sigma``), of curvature $-1/2$.

    $$p = \frac{e^{-(x - \mu)^2 / 2\sigma^2}}{\sigma \sqrt{2\pi}}, \qquad
    g = \frac{d\mu^2 + 2\, d\sigma^2}{\sigma^2}$$

    Examples
    --------
    >>> normal().gaussian_curvature
    -1/2
    """
    return _location_scale(-(_Z**2) / 2 - sympy.log(2 * sympy.pi) / 2)


def cauchy() -> Family:
    r"""The Cauchy family in (``mu``, ``sigma``).

    $$p = \frac{1}{\pi \sigma (1 + z^2)}, \qquad z = \frac{x - \mu}{\sigma}$$

    Examples
    --------
    >>> cauchy().gaussian_curvature
    -2
    """
    return _location_scale(-sympy.log(sympy.pi) - sympy.log(1 + _Z**2))


def student_t(nu: object = "nu") -> Family:
    r"""Student's t family in (``mu``, ``sigma``).

    $$p = \frac{\Gamma((\nu + 1)/2)}{\Gamma(\nu/2)\, \sigma \sqrt{\nu\pi}}
    \left(1 + \frac{z^2}{\nu}\right)^{-(\nu + 1)/2}, \qquad z = \frac{x - \mu}{\sigma}$$

    Parameters
    ----------
    nu
        The degrees of freedom, held fixed: a positive number, or a name for a parameter.

    Examples
    --------
    >>> student_t().gaussian_curvature
    -(nu + 3)/(2*nu)
    """
    df, domain = _positive(nu, "nu", [_MU, _SIGMA])
    halves = [sympy.loggamma(half, evaluate=False) for half in ((df + 1) / 2, df / 2)]
    constant = halves[0] - halves[1] - sympy.log(df * sympy.pi) / 2
    return _location_scale(constant - (df + 1) / 2 * sympy.log(1 + _Z**2 / df), domain)


def laplace() -> Family:
    r"""The Laplace family in (``mu``, ``sigma``).

    $$p = \frac{e^{-|x - \mu| / \sigma}}{2\sigma}$$

    Examples
    --------
    >>> laplace().gaussian_curvature
    -1
    """
    return _location_scale(-sympy.Abs(_X - _MU, evaluate=False) / _SIGMA - sympy.log(2))


def logistic() -> Family:
    r"""The logistic family in (``mu``, ``sigma``).

    $$p = \frac{e^{-z}}{\sigma (1 + e^{-z})^2}, \qquad z = \frac{x - \mu}{\sigma}$$

    Examples
    --------
    >>> logistic().gaussian_curvature
    -9/(3 + pi**2)
    """
    return _location_scale(-_Z - 2 * sympy.log(1 + sympy.exp(-_Z)))


def weibull() -> Family:
    r"""The Weibull family in shape ``k`` and scale ``lambda``.

    $$p = \frac{k}{\lambda} \left(\frac{x}{\lambda}\right)^{k - 1} e^{-(x/\lambda)^k}, \qquad x > 0$$

    Examples
    --------
    >>> weibull().gaussian_curvature
    -6/pi**2
    """
    k, scale = coordinates = sympy.symbols("k lambda")
    log_density = sympy.log(k) - sympy.log(scale) + (k - 1) * sympy.log(_X / scale) - (_X / scale) ** k
    return _on_positives(log_density, coordinates)


def gamma() -> Family:
    r"""The gamma family in shape ``k`` and scale ``theta``.

    $$p = \frac{x^{k - 1} e^{-x/\theta}}{\Gamma(k)\, \theta^k}, \qquad x > 0$$

    Examples
    --------
    >>> gamma().metric[0, 0]
    polygamma(1, k)
    """
    k, theta = coordinates = sympy.symbols("k theta")
    return _on_positives(
        (k - 1) * sympy.log(_X) - _X / theta - sympy.loggamma(k) - k * sympy.log(theta), coordinates
    )


def exponential() -> Family:
    r"""The exponential family of waiting times, in the rate ``lambda``.

    $$p = \lambda e^{-\lambda x}, \qquad x > 0$$

    Examples
    --------
    >>> exponential().metric[0, 0]
    lambda**(-2)
    """
    rate = sympy.Symbol("lambda")
    return _on_positives(sympy.log(rate) - rate * _X, [rate])


def poisson() -> Family:
    r"""The Poisson family in the mean ``lambda``.

    $$p = \frac{\lambda^x e^{-\lambda}}{x!}, \qquad x = 0, 1, 2, \dots$$

    Examples
    --------
    >>> poisson().metric[0, 0]
    1/lambda
    """
    rate = sympy.Symbol("lambda")
    return _on_positives(_X * sympy.log(rate) - rate - sympy.loggamma(_X + 1), [rate], discrete=True)


def _on_positives(
    log_density: sympy.Expr, coordinates: Sequence[sympy.Symbol], *, discrete: bool = False
) -> Family:
    domain = dict.fromkeys(coordinates, _POSITIVE)
    return from_log_density(log_density, coordinates, {_X: _POSITIVE}, domain, discrete=discrete)


def beta() -> Family:
    r"""The beta family in (``alpha``, ``beta``).

    $$p = \frac{x^{\alpha - 1} (1 - x)^{\beta - 1}}{B(\alpha, \beta)}, \qquad 0 < x < 1$$

    Examples
    --------
    >>> beta().metric[0, 1]
    -polygamma(1, alpha + beta)
    """
    return _dirichlet(sympy.symbols("alpha beta"))


def dirichlet(outcomes: int = 3) -> Family:
    r"""The Dirichlet family in (``alpha_1``, …), on the simplex.

    $$p = \Gamma\Bigl(\sum_i \alpha_i\Bigr) \prod_i \frac{x_i^{\alpha_i - 1}}{\Gamma(\alpha_i)}$$

    Parameters
    ----------
    outcomes
        The number of components, and of coordinates: 2 to 12.

    Examples
    --------
    >>> dirichlet(3).metric[0, 1]
    -polygamma(1, alpha_1 + alpha_2 + alpha_3)
    """
    return _dirichlet(sympy.symbols(f"alpha_1:{_count(outcomes, 'outcomes', 2, _MOST_OUTCOMES) + 1}"))


def _dirichlet(alphas: tuple[sympy.Symbol, ...]) -> Family:
    xs = sympy.symbols(f"x_1:{len(alphas)}", cls=sympy.Dummy, real=True)
    terms = [(a - 1) * sympy.log(x) - sympy.loggamma(a) for a, x in zip(alphas, [*xs, 1 - sympy.Add(*xs)])]
    log_density = sympy.Add(*terms, sympy.loggamma(sympy.Add(*alphas)))
    return from_log_density(log_density, alphas, simplex(xs, sympy.S.One), dict.fromkeys(alphas, _POSITIVE))


def bernoulli() -> Family:
    r"""The Bernoulli family in the probability ``p``.

    $$P(x) = p^x (1 - p)^{1 - x}, \qquad g = \frac{dp^2}{p (1 - p)}$$

    Examples
    --------
    >>> bernoulli().at([0.5]).metric[0, 0]
    4
    """
    p = sympy.Symbol("p")
    return fisher_rao([p, 1 - p], [p], domain={p: _UNIT})


def categorical(outcomes: int = 3) -> Family:
    r"""The categorical family, in all the probabilities but the last: (``p_1``, …). Its curvature is $1/4$.

    $$P(i) = p_i, \qquad \sum_i p_i = 1, \qquad g = \sum_i \frac{dp_i^2}{p_i}$$

    Parameters
    ----------
    outcomes
        The number of outcomes: 2 to 12.

    Examples
    --------
    >>> categorical(3).gaussian_curvature
    1/4
    """
    p = sympy.symbols(f"p_1:{_count(outcomes, 'outcomes', 2, _MOST_OUTCOMES)}")
    return fisher_rao([*p, 1 - sympy.Add(*p)], p, domain=dict.fromkeys(p, _UNIT))


def multinomial(outcomes: int = 3, draws: object = "n") -> Family:
    r"""The multinomial family in (``p_1``, …). Its curvature is $1/(4n)$.

    $$P(x) = n! \prod_i \frac{p_i^{x_i}}{x_i!}, \qquad \sum_i x_i = n$$

    Parameters
    ----------
    outcomes
        The number of outcomes: 2 to 12. Two give the binomial family.
    draws
        The number of draws, held fixed: a whole number, or a name for a parameter.

    Examples
    --------
    >>> multinomial(3).gaussian_curvature
    1/(4*n)
    """
    p = sympy.symbols(f"p_1:{_count(outcomes, 'outcomes', 2, _MOST_OUTCOMES)}")
    n, domain = _positive(draws, "draws", list(p))
    if n.is_number and not n.is_Integer:
        raise GeomattnError(f"draws is {draws!r}; expected a whole number.")
    xs = sympy.symbols(f"x_1:{1 + len(p)}", cls=sympy.Dummy, real=True)
    pairs = zip([*xs, n - sympy.Add(*xs)], [*p, 1 - sympy.Add(*p)])
    terms = [x * sympy.log(chance) - sympy.loggamma(x + 1) for x, chance in pairs]
    log_mass = sympy.Add(sympy.loggamma(n + 1, evaluate=False), *terms)
    return from_log_density(log_mass, p, simplex(xs, n), dict.fromkeys(p, _UNIT) | domain, discrete=True)


def multivariate_normal(dimension: int = 2, *, fixed_mean: bool = False) -> Family:
    r"""The normal family on $\mathbb{R}^n$, of scalar curvature $-n(n + 1)^2/4$.

    $$p = \frac{e^{-(x - \mu)^\top \Sigma^{-1} (x - \mu)/2}}{\sqrt{\det(2\pi\Sigma)}}, \qquad
    g = d\mu^\top \Sigma^{-1} d\mu + \frac12 \operatorname{tr}(\Sigma^{-1} d\Sigma\, \Sigma^{-1} d\Sigma)$$

    The coordinates are the mean (``mu_1``, …), then the upper triangle of Σ row by row (``Sigma_11``,
    ``Sigma_12``, …).

    Parameters
    ----------
    dimension
        n, from 1 to 4.
    fixed_mean
        Leave out the mean. The scalar curvature is then −n(n − 1)(n + 2)/4.

    Examples
    --------
    >>> multivariate_normal(2).scalar_curvature
    -9/2
    """
    n = _count(dimension, "dimension", 1, _MOST_VARIABLES)
    xs = sympy.symbols(f"x_1:{1 + n}", cls=sympy.Dummy, real=True)
    mean = () if fixed_mean else sympy.symbols(f"mu_1:{n + 1}")
    entries = [sympy.Symbol(f"Sigma_{i}{j}") for i, j in combinations_with_replacement(range(1, n + 1), 2)]
    covariance = symmetric_matrix(entries)
    return from_log_density(
        gaussian_log_density(xs, sympy.Matrix(mean or [0] * n), covariance),
        [*mean, *entries],
        dict.fromkeys(xs, _LINE),
        dict.fromkeys(covariance.diagonal(), _POSITIVE),
    )
