"""The one error that users are meant to see."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message is one line: the file, the cause and the cure."""
