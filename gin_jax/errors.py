"""The errors that a user can fix. The command line prints them as one line."""


class InputError(ValueError):
    """An error in data or settings. The message names the cause, with the file and line where there is one."""


class DivergedError(InputError):
    """Training produced a number that is not finite."""

    def __init__(self, epoch: int, learning_rate: float | None = None) -> None:
        super().__init__(epoch, learning_rate)  # Unpickling calls the constructor with these arguments.

    def __str__(self) -> str:
        epoch, learning_rate = self.args
        advice = "a lower learning rate" if learning_rate is None else f"a learning rate below {learning_rate:g}"
        return f"training diverged: the loss or the model's outputs are not finite in epoch {epoch}; try {advice}"
