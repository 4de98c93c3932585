"""Random formulas, as text, over every function that the parser and ``geomattn.ops`` accept."""

from fractions import Fraction

# Each function, under the rule that draws its arguments.
_IN_TEXT = {
    "anywhere": "sin cos tan cot sec csc sinh cosh tanh coth sech csch atan arctan asinh arcsinh erf erfc "
    "exp expm1 sigmoid expit softplus silu gelu log_expit logsigmoid ndtr log_ndtr square",
    "positive": "log ln log1p log2 log10 sqrt rsqrt gamma factorial loggamma gammaln lgamma digamma trigamma",
    "within_one": "asin arcsin acos arccos atanh arctanh logit",
    "above_one": "acosh arccosh",
    "across_a_kink": "abs Abs sign relu",
    "rivals": "max Max min Min",
    "two_rivals": "maximum minimum",
    "two_logits": "logaddexp",
    "base_and_exponent": "pow power",
    "order_and_positive": "polygamma",
    "two_positives": "beta betaln",
    "ordered_pair": "binomial binom comb",
}
_IN_PYTHON = {
    "anywhere": "exp sin cos tanh sigmoid softplus silu gelu np.exp np.sin np.cos np.sinh np.cosh np.tanh "
    "np.square np.negative np.positive erf np.expm1 np.arctan",
    "two_rivals": "np.add np.subtract np.multiply np.divide np.maximum np.minimum",
    "two_logits": "np.logaddexp",
    "clipped": "np.clip",
    "base_and_exponent": "np.power",
    "equal_vectors": "np.matmul np.dot",
    "positive": "log sqrt np.log np.sqrt np.log1p",
    "across_a_kink": "abs relu np.absolute elu",
    "logits": "softmax logsumexp sparsemax by_hand",
    "vector": "layer_norm rms_norm np.sum np.mean np.var np.std np.max np.sort",
    "entries": "stack",
    "two_vectors": "concatenate",
}
TEXT_RULES, PYTHON_RULES = (
    {name: rule for rule, names in table.items() for name in names.split()}
    for table in (_IN_TEXT, _IN_PYTHON)
)
_VECTOR_VALUED = (
    "softmax",
    "sparsemax",
    "by_hand",
    "np.sort",
    "layer_norm",
    "rms_norm",
    "stack",
    "concatenate",
)


class Grammar:
    """Draws formulas in some coordinates, and collects a value for each parameter that it uses."""

    def __init__(self, random, coordinates, *, form=None):
        self.random, self.coordinates, self.values = random, coordinates.split(), {}
        self.form = form or self.pick("text", "text", "sympy", "python")
        self.rules = PYTHON_RULES if self.form == "python" else TEXT_RULES
        self.is_real, self._has_parameters = self.chance(0.5), self.chance(0.25)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def chance(self, share):
        return self.random.random() < share

    def one_of(self, *templates):
        """Fills one template. Each field, such as ``{affine}``, is drawn by the method of that name."""
        return self.pick(*templates).format_map(self)

    def __getitem__(self, field):
        text = getattr(self, field)()
        return text if text.isalnum() else f"({text})"

    def parameter(self, name, *values):
        self.values.setdefault(name, Fraction(self.pick(*values)))
        return name

    def number(self):
        if self._has_parameters and self.chance(0.4):
            return self.parameter(self.pick("a", "b"), -1, "-1/2", 0, "1/2", 1, "3/2", 2)
        return self.pick("1", "2", "-1", "1/2", "-1/2", "3/2", "-2", "0.3")

    def logarithm(self):
        return self.pick("log(2)", "log(3)", "-log(2)", "log(3)/2", "log(2/3)", "1 + log(5)")

    def x(self):
        return self.pick(*self.coordinates)

    def affine(self):
        u, v = (self.coordinates[a] for a in self.random.permutation(len(self.coordinates))[[0, -1]])
        mixed = (f"{u} + {v}", f"{u} - {v}", f"{u} + {{number}}*{v}") if u != v else ()
        return self.one_of(u, u, f"-{u}", f"{{number}}*{u}", f"{u} + {{number}}", *mixed)

    def inner(self):
        return self.one_of(*["{affine}"] * 6, "{x}*{x}", "{x}*{affine}", "{call}", "{call}")

    def call(self, name=None):
        name = name or self.pick(*self.rules)
        entry = f"[{self.pick(0, 1)}]" * (name in _VECTOR_VALUED)
        return f"{name}({getattr(self, self.rules[name])()}){entry}"

    def choice(self):
        """``where(gap, a, b)`` is a where gap > 0. A branch may have no value where it is not chosen."""
        x = self.x()
        partial = self.pick(f"log({x})", f"sqrt({x})", f"{x}^(3/2)", f"1/relu({x})")
        return self.one_of(
            "where({across_a_kink}, {inner}, {polynomial})", "where({affine}, {call}, {number})",
            f"where({x}, {partial}, {{inner}})", f"where(1 - {x}, {{affine}}, {{x}}*{partial})",
        )  # fmt: skip

    def kink(self):
        if self.form != "text" and self.chance(0.25):
            return self.choice()
        names = [name for name, rule in self.rules.items() if rule in ("across_a_kink", "rivals")]
        return self.call(self.pick("relu", "abs", self.pick(*names)))

    def exponent(self):
        return self.parameter("n", 2, 2, 3, -1, -2, 1, 0, "1/2", "3/2")

    def power(self):
        root = self.pick("(1/2)", "(3/2)", "(5/2)", "(1/3)", "(2/3)", "(-1/2)", "1.5", "pi")
        arrays = [
            "(stack([{affine}, {x}])^np.array([2, 3]))[1]",
            "np.sum(stack([{x}, {affine}])^np.array([2, -1]))",
        ]
        return self.one_of(
            f"{{positive}}^{root}", f"{{positive}}^{root}", "{affine}^{exponent}", "{x}^{exponent}",
            "{positive}^{exponent}", "{positive}^{x}", "2^{affine}", "{affine}^3", "1/{positive}",
            "1/{affine}", *arrays * (self.form == "python"),
        )  # fmt: skip

    def logistic(self):
        """Sigmoids and softmax weights, with logarithms in their logits or what comes to the same."""
        return self.one_of(
            "sigmoid({affine} + {logarithm})", "1/(2 + exp({affine}))", "tanh({x} + {logarithm})",
            "exp({x})/(3 + exp({x}) + 2*exp({x}))", "log(2 + exp({affine}))", "sigmoid(log({positive}))",
            "exp({x} + {logarithm})", "sigmoid({x} + log(1 + {x}^2))", "exp({number}*log({positive}))",
        )  # fmt: skip

    def piece(self):
        return self.one_of(*["{call}"] * 6, "{power}", "{logistic}")

    def polynomial(self):
        return self.one_of("{x}*{x}", "{x}^2", "{number}*{x}*{x}", "{x}^3")

    def term(self):
        return self.one_of(
            "{piece}", "{x}*{piece}", "{piece} + {polynomial}", "{number}*{piece} + {polynomial}"
        )

    def kinked(self):
        return self.one_of(
            "{kink}", "{kink}^2", "{kink}^3", "{x}*{kink}", "{kink}*{kink}", "{kink}^2*{x}^2", "exp({kink})",
            "relu({x})^2 + relu(-{x})^2", "sqrt({affine}^2)", "{kink}^(5/2)",
        )  # fmt: skip

    def size(self):
        """A function that is positive, or mostly so."""
        return self.one_of("1 + {piece}^2", "3 + {piece}", "{piece}^2", "{positive}", "2 + {kinked}")

    # The arguments of functions. Some leave the domain at some points.

    def anywhere(self):
        return self.inner()

    def positive(self):
        return self.one_of(
            "1 + {affine}^2", "2 + {inner}", "2 + {affine}", "{x}", "{x}", "1 + exp({x})", "{x}*{x}",
            "{x}^2 + {x}^2", "{affine}",
        )  # fmt: skip

    def within_one(self):
        return self.one_of("{affine}/4", "{inner}/3", "{x}", "tanh({x})", "sin({x})")

    def above_one(self):
        return self.one_of("1 + {positive}", "3 + {affine}")

    def across_a_kink(self):
        return self.one_of(*["{affine}"] * 4, "{inner}", "{kink}", "{kink} - 1", "{x}^2 - 1")

    def rivals(self):
        return self.one_of("{affine}, {number}", "{x}, {inner}", "{x}, {affine}, {number}", "{kink}, 0")

    def clipped(self):
        return self.one_of("{inner}, -1, 1", "{x}, 0, 2 + {x}^2")

    def two_rivals(self):
        return self.one_of("{affine}, {number}", "{x}, {inner}")

    def two_logits(self):
        return self.one_of("{x}, {affine} + {logarithm}", "{number}, {inner}")

    def base_and_exponent(self):
        return self.one_of("{affine}, {exponent}", "{positive}, {x}", "{positive}, 2/3")

    def order_and_positive(self):
        return f"{self.pick(0, 1, 2)}, {self.positive()}"

    def two_positives(self):
        return self.one_of("{positive}, 3/2", "2 + {x}, 1 + {x}^2")

    def ordered_pair(self):
        return self.one_of("5, {x}/4 + 2", "{x}^2 + 4, 3/2", "{x}^2 + 4, 2")

    def logits(self):
        return self.one_of("stack([{x}, {affine} + {logarithm}])", "stack([{x}, {x} + {logarithm}, 0])")

    def entries(self):
        return self.one_of("[{polynomial}, {inner}]")

    def vector(self):
        return self.one_of("stack([{polynomial}, {x}])", "stack([{x}, {affine}, 1])")

    def equal_vectors(self):
        return self.one_of("stack([{x}, {affine}]), stack([{polynomial}, 1])")

    def two_vectors(self):
        return self.one_of("[stack([{polynomial}]), {vector}]")
