# The public names. Type checkers read this file, and so does lazy_loader, which needs relative imports.
from .differentiable import curvature as curvature
from .function import FunctionGeometry as FunctionGeometry
from .function import function_geometry as function_geometry
from .head_surface import head_manifold as head_manifold
from .many_texts import scan_texts as scan_texts
from .next_token import next_token_geometry as next_token_geometry
from .profiles.profiling import profile as profile
from .profiles.summary import Profile as Profile
from .profiles.summary import load_profile as load_profile
from .residual_stream import residual_geometry as residual_geometry
from .result import Scan as Scan
from .result import load_scan as load_scan
from .scanning import scan as scan
from .torch_map import from_torch as from_torch
