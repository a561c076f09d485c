"""Errors that users are meant to read."""


class FreshrecError(Exception):
    """A failure whose message is one clear line that names the cause."""


class Unavailable(FreshrecError):
    """A service or file that freshrec depends on did not answer. Trying again may work."""


class NewerFormat(FreshrecError):
    """Stored data that only a later release can read."""

    def __init__(self, what: str, found: int, known: int) -> None:
        super().__init__(f"{what} has format {found}, and this release reads up to {known}: upgrade freshrec")
