"""What long work tells whoever is waiting for it."""


class Observer:
    """This one keeps quiet."""

    def note(self, text: str) -> None:
        pass

    def progress(self, done: float, total: int) -> None:
        pass
