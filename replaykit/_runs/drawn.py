"""What lets an object draw itself in a notebook."""


class Drawn:
    __slots__ = ()

    def _repr_html_(self) -> str:
        from replaykit._views.html import draw

        return draw(self)
