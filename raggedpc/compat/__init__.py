"""Other libraries' operators with their own signatures: change the import and keep working.

See `raggedpc.compat.open3d` and `raggedpc.compat.mccnn`.
"""

from raggedpc.compat import mccnn, open3d

__all__ = ["mccnn", "open3d"]
