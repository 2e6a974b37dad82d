"""Points in boxes."""

from raggedpc._cloud.selection import Selection


class BoxMethods(Selection):
    pass
