"""Pictures of a batch."""

from raggedpc._cloud.selection import Selection


class ViewingMethods(Selection):
    pass
