"""The errors that Kokanee raises. Each message is one line that names the cause."""


class KokaneeError(Exception):
    """Base of every error that a user can cause and mend."""


class OptionError(KokaneeError, ValueError):
    """An option is unknown, has a bad value, or contradicts another."""


class InputError(KokaneeError, ValueError):
    """One input cannot be run. Other inputs of the same job are unaffected."""


class ModelError(KokaneeError):
    """A model cannot be found, read or run."""


class Cancelled(KokaneeError):
    """The work was stopped before it finished."""
