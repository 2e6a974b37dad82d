"""How every public type shows itself."""


class Displayed:
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
