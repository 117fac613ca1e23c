"""What a training run asks for, and the learning rate that follows from it."""

from dataclasses import dataclass

_WARM_UP_STEPS = 100
_DECAYING_SHARE = 0.8  # of the run


@dataclass(frozen=True)
class Settings:
    """A run resumes only with the settings that it began with."""

    steps: int = 5000
    batch_size: int = 16
    crop: int = 96  # residues
    learning_rate: float = 2e-3
    random_seed: int = 0

    def rate_at(self, step: int, progress: float) -> float:
        """A linear rise, a plateau, and a linear fall to zero as `progress` reaches 1."""
        return self.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1, (1 - progress) / _DECAYING_SHARE)
