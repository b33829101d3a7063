"""Bad input."""


class FieldError(Exception):
    """Something is wrong in one field of one object. Whoever knows the file and the object adds those."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.field = field
        self.problem = problem

    def under(self, parent: str) -> "FieldError":
        return FieldError(f"{parent}.{self.field}" if self.field else parent, self.problem)


class InputError(Exception):
    """The input cannot be used. The message names the file, the object and the field."""
