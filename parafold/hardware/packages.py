"""The installed JAX and NVIDIA packages, read from their metadata without importing them."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_METADATA_FOLDER = re.compile(r"((?:jax|nvidia)\w*)-(\d[^-]*)(?:-py.*)?\.(?:dist|egg)-info")


@dataclass(frozen=True)
class Packages:
    versions: dict[str, str]  # by the name that pip knows

    @property
    def plugin_majors(self) -> list[int]:
        """The major CUDA version of each installed JAX plugin. Of two, JAX takes the newer, which is first here."""
        matches = (re.fullmatch(r"jax-cuda(\d+)-plugin", name) for name in self.versions)
        return sorted((int(match[1]) for match in matches if match), reverse=True)

    def install_command(self, cuda_major: int | None) -> str:
        """The command that leaves the present JAX with the plugin and libraries of that CUDA, and no other."""
        pin = f"=={self.versions['jax']}" if "jax" in self.versions else ""
        extra = f"[cuda{cuda_major}]" if cuda_major else ""
        install = f"pip install 'jax{extra}{pin}'"
        others = [major for major in self.plugin_majors if cuda_major and major != cuda_major]
        if not others:
            return install
        # The cuDNN packages of two CUDA versions own the same files, so all go before one comes back.
        names = [f"jax-cuda{major}-{part}" for major in others for part in ("plugin", "pjrt")]
        names += [name for name in self.versions if name.startswith("nvidia-cudnn-cu")]
        return f"pip uninstall -y {' '.join(names)} && {install}"


def installed_packages() -> Packages:
    """Folder names are enough, and far quicker on a network disk than opening every package's metadata."""
    versions: dict[str, str] = {}
    for folder in sys.path:
        with suppress(OSError):
            for entry in sorted(Path(folder).iterdir()):
                if match := _METADATA_FOLDER.fullmatch(entry.name):
                    versions.setdefault(match[1].replace("_", "-"), match[2])
    return Packages(versions)


def pip_cuda_roots() -> list[Path]:
    """Where NVIDIA's pip packages put ptxas and libdevice: CUDA 13's folder, then CUDA 12's."""
    roots = (Path(folder).absolute() / "nvidia" / name for name in ("cu13", "cuda_nvcc") for folder in sys.path)
    return [root for root in roots if os.access(root, os.X_OK)]
