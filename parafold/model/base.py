"""The base of every module of the network."""

import haiku as hk

from parafold.model.types import Config


class Module(hk.Module):
    def __init__(self, config: Config, name: str) -> None:
        super().__init__(name=name)
        self.config = config
        self.sizes = config.sizes
        self.kernel = config.plan.kernel
