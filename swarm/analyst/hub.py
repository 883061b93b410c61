"""Downloads a model's files from Hugging Face, into its usual cache."""

from collections.abc import Callable
from pathlib import Path

from swarm.errors import Unavailable, first_line

_LONGEST_WAIT_SECONDS = 24 * 3600


def download(repository: str, patterns: list[str], announce: Callable[[str], object], skip: str | None = None) -> Path:
    from huggingface_hub import constants, snapshot_download

    # Some mirrors have their users set a timeout of years, on which httpcore2 overflows.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
    try:
        planned = snapshot_download(repository, allow_patterns=patterns, ignore_patterns=skip, dry_run=True)
        if size := sum(file.file_size or 0 for file in planned if file.will_download):
            announce(f"Downloading {repository} ({size / 1e6:,.0f} MB) from Hugging Face")
        return Path(snapshot_download(repository, allow_patterns=patterns, ignore_patterns=skip))
    except Exception as error:  # the hub raises its own, httpx's and the system's
        raise Unavailable(f"Could not download {repository}: {first_line(error)}") from error
