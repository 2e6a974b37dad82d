"""Reading and writing dense grids."""

from raggedpc._cloud.selection import Selection


class TrilinearMethods(Selection):
    pass
