"""Other libraries' operators with their own signatures: change the import and keep working.

See `raggedpc.compat.open3d`, `torch_cluster` and `mccnn`, and for PyTorch Geometric `pyg.install`.
"""

from raggedpc.compat import mccnn, open3d, pyg, torch_cluster

__all__ = ["mccnn", "open3d", "pyg", "torch_cluster"]
