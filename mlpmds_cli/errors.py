"""The one exception that the library raises for a fault that its caller can mend."""


class MlpmdsError(ValueError):
    """Bad input or an impossible request. The message names the cause and the fix, in one line.

    It writes a parameter as `name` or `name=value`, which the command line shows as its flag.
    """
