class ExportError(Exception):
    """The model cannot be exported or compiled so that it gives the numbers it gives in Python."""
