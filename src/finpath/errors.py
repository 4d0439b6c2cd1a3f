"""Exceptions whose messages are written for users. Commands and jobs show them without a traceback."""


class FinpathError(Exception):
    """Base class of errors whose message names the cause and how to fix it."""


class InputError(FinpathError):
    """One or more errors in the user's files or settings.

    Attributes:
        problems: One message for each error.
    """

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class NoPathError(FinpathError):
    """No path through water is consistent with an animal's observations under the model."""


class NotApplicableError(FinpathError):
    """An animal lacks the data that an algorithm needs. status.csv lists the job as skipped."""
