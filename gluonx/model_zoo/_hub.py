"""Finding a checkpoint's files, in a folder or on the Hugging Face Hub."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from .._errors import UsageError
from .._extras import require
from ..formats import MissingFileError, kind_of

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_REPOSITORY = re.compile(r"(?:hf[-_]hub:)?(\w[\w.-]*/[\w.-]+)(?:@(.+))?")
_CURES = {
    _CONFIG: "It is needed since networks with the same arrays may compute different things; timm saves it with them.",
    _WEIGHTS: "Only safetensors are read, never pickles such as pytorch_model.bin. "
    "In timm, save_for_hf(model, folder, safe_serialization=True) writes them.",
}


def looks_like_source(name: Any) -> bool:
    """Whether ``name`` is a path or a repository, rather than a mere word."""
    if not isinstance(name, str):
        return isinstance(name, os.PathLike)
    return "/" in name or os.sep in name or os.path.exists(name)


class Source:
    """A folder, a ``.safetensors`` file in one, or ``owner/name[@revision]`` on the Hub. What is on disk comes first.

    Downloads are kept in ``cache``, or with None in the Hub library's own cache.
    """

    def __init__(self, name: Any, cache: Any = None) -> None:
        self.name = os.fspath(name)
        self._cache = None if cache is None else os.path.expanduser(cache)
        path = Path(self.name).expanduser()
        self._folder, self._weights = (path.parent, path.name) if path.is_file() else (path, _WEIGHTS)
        self._repository = self._revision = None
        if path.is_file() and path.suffix.lower() != ".safetensors":
            raise self.refusal(f"it is neither a folder nor a .safetensors file. {_CURES[_WEIGHTS]}")
        if not path.exists():
            found = _REPOSITORY.fullmatch(name) if isinstance(name, str) else None
            if found is None or path.suffix == ".safetensors":
                raise self._missing(
                    "there is no such folder or file. Names on the Hub are like 'timm/resnet18.a1_in1k'."
                )
            self._repository, self._revision = found.groups()

    def refusal(self, cause: str) -> UsageError:
        """The error to raise about the checkpoint."""
        return UsageError(f"Cannot load '{self.name}': {cause}")

    def _missing(self, cause: str) -> MissingFileError:
        return MissingFileError(f"Cannot load '{self.name}': {cause}")

    def config(self) -> dict[str, Any]:
        """What ``config.json`` holds."""
        content = self._file(_CONFIG).read_bytes()
        try:
            config = json.loads(content)
        except (ValueError, RecursionError) as error:
            kind = None if content.lstrip().startswith(b"{") else kind_of(content)
            raise self.refusal(f"its {_CONFIG} is {kind or f'truncated or not JSON ({error})'}.") from None
        if not isinstance(config, dict):
            raise self.refusal(f"its {_CONFIG} holds no JSON object.")
        return config

    def weights(self) -> Path:
        """The path of the safetensors file."""
        return self._file(self._weights)

    def _file(self, name: str) -> Path:
        if self._repository is not None:
            return self._download(name)
        if not (self._folder / name).is_file():
            raise self._missing(f"the folder has no {name}. {_CURES[name]}")
        return self._folder / name

    def _download(self, name: str) -> Path:
        hub = require("huggingface_hub", "hub", f"loading '{self.name}' from the Hugging Face Hub")
        errors = require("huggingface_hub.errors", "hub", self.name)
        try:
            path = Path(hub.hf_hub_download(self._repository, name, revision=self._revision, cache_dir=self._cache))
        except errors.LocalEntryNotFoundError as error:
            status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
            if hub.constants.HF_HUB_OFFLINE:
                cause = "HF_HUB_OFFLINE forbids downloading it. Unset that"
            elif status is not None:
                cause = f"the Hub answered with status {status}. Check the name and your access"
            else:
                cause = "the Hub cannot be reached. Check the connection"
            raise ConnectionError(
                f"Cannot load '{self.name}': there is no such folder, its {name} is not in the cache, and {cause}, "
                f"or give a folder with {_CONFIG} and {_WEIGHTS}."
            ) from error
        except errors.EntryNotFoundError as error:
            raise self._missing(f"the repository has no {name}. {_CURES[name]}") from error
        except errors.RevisionNotFoundError as error:
            raise self._missing(f"the repository has no revision {self._revision!r}.") from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise self._missing(
                "there is no such folder, and the Hub has no such repository open to you. "
                "For a private or gated one, set HF_TOKEN."
            ) from error
        except Exception as error:  # the HTTP library, whose errors these are, changes with the Hub library's version
            raise OSError(f"Cannot load '{self.name}': downloading its {name} failed: {error}") from error
        # The cache names this folder after the commit, from which the other file must come too.
        self._revision = path.parent.name
        return path
