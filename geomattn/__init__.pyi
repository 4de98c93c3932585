# The public names. Type checkers read this file, and so does lazy_loader, which needs relative imports.
from . import bilinear as bilinear
from . import derive as derive
from . import experiments as experiments
from . import families as families
from . import models as models
from . import moments as moments
from . import ops as ops
from . import plot as plot
from . import theorems as theorems
from .attention.gate import Gated as Gated
from .attention.head import Head as Head
from .attention.layers import LayerNorm as LayerNorm
from .attention.layers import MultiHead as MultiHead
from .attention.layers import ResidualStack as ResidualStack
from .attention.layers import RMSNorm as RMSNorm
from .attention.mobius import MobiusHead as MobiusHead
from .attention.self_attention import FixedPattern as FixedPattern
from .attention.self_attention import Mixture as Mixture
from .attention.self_attention import SelfAttention as SelfAttention
from .attention.transport import TransportHead as TransportHead
from .errors import DegenerateMetricError as DegenerateMetricError
from .errors import GeodesicError as GeodesicError
from .errors import GeomattnError as GeomattnError
from .errors import SingularPointWarning as SingularPointWarning
from .errors import WorkLimitError as WorkLimitError
from .families import fisher_rao as fisher_rao
from .geometry.geodesics.geodesic import Geodesic as Geodesic
from .geometry.manifold import Manifold as Manifold
from .geometry.map_manifolds import output_manifold as output_manifold
from .geometry.map_manifolds import weight_manifold as weight_manifold
from .geometry.tensors.contraction import contract as contract
from .geometry.tensors.tensor import Tensor as Tensor
from .geometry.verdict import Verdict as Verdict

__version__: str
