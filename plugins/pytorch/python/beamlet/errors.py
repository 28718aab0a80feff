class ExportError(Exception):
    """The model cannot be exported or compiled so that it gives the numbers it gives in Python."""


class JobError(RuntimeError):
    """A job did not finish. `code` is the command's exit code."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])
