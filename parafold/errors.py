"""The failures that a user can act on. Each has its own exit status; the CLI prints the message alone."""


class ParafoldError(Exception):
    """Base class. The message names the cause and, where there is one, the remedy."""

    exit_code = 1


class UsageError(ParafoldError):
    """A flag, a config key or a combination of them makes no sense."""

    exit_code = 2


class InputError(ParafoldError):
    """A sequence, alignment or template file is missing, ambiguous or wrong."""

    exit_code = 3


class ArtifactError(ParafoldError):
    """A file that crosses a stage is damaged or foreign, or cannot be written."""

    exit_code = 4


class SearchError(ParafoldError):
    """A database is missing or unreadable, or a search failed."""

    exit_code = 5


class WeightsError(ParafoldError):
    """A checkpoint is missing, damaged or not of the model that it is named after."""

    exit_code = 6


class DownloadError(ParafoldError):
    """A download could not be completed."""

    exit_code = 7


class HardwareError(ParafoldError):
    """A GPU is present or was asked for, but cannot be used."""

    exit_code = 8


class KernelError(ParafoldError):
    """A kernel backend cannot be built or run, or disagrees with its definition."""

    exit_code = 9


class PredictionError(ParafoldError):
    """The network gave no usable result for a target: out of memory, or numbers that are not finite."""

    exit_code = 10


class BatchError(ParafoldError):
    """Some targets of a batch failed. The others were finished."""

    exit_code = 11


class ValidationError(ParafoldError):
    """Proteins of known structure were predicted wrongly."""

    exit_code = 12
