"""Finds or starts an Ollama, and sees to it that it has the model."""

import json
import sys

import httpx
import ollama
from filelock import FileLock
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from swarm.analyst import hub
from swarm.analyst.model_names import DEFAULT, STAND_BY, ollama_tag
from swarm.errors import Unavailable, first_line
from swarm.local import programs
from swarm.local.console import progress, say
from swarm.local.processes import Processes
from swarm.local.state import State

USUAL_HOST = "http://127.0.0.1:11434"
_WEIGHTS = ["*.json", "*.safetensors", "tokenizer.model"]
_CHATML = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"


def provide(state: State, processes: Processes, wanted: str | None, own_host: str | None) -> dict[str, str]:
    """Returns the variables that lead a worker to the model."""
    model = wanted or state.model
    if model and not ollama_tag(model):
        state.model = model
        return {"SWARM_MODEL": model}
    programs.user_cache().mkdir(parents=True, exist_ok=True)
    # Homes share the models, and a starting Ollama deletes the blobs of an import that is under way.
    with FileLock(programs.user_cache() / "models.lock"):
        host = _host(state, processes, own_host)
        client = ollama.Client(host)
        try:
            _obtain(client, model or DEFAULT)
            state.model = model or DEFAULT
        except Unavailable as error:
            if model:
                raise
            say(f"{error} Using the small stand-by, {STAND_BY}.")
            _obtain(client, STAND_BY)
            state.model = STAND_BY
    return {"SWARM_MODEL": state.model, "OLLAMA_HOST": host}


def _host(state: State, processes: Processes, own_host: str | None) -> str:
    if own_host:
        if not _answers(own_host):
            raise Unavailable(f"No Ollama answers at {own_host}. Start it, or unset OLLAMA_HOST.")
        return own_host
    if not processes.find("ollama") and _answers(USUAL_HOST):
        return USUAL_HOST
    spec = "ollama * cpu*" if sys.platform == "linux" else "ollama"
    binaries = programs.install("ollama", [spec], programs.user_cache())
    host = f"http://127.0.0.1:{state.port('ollama')}"
    env = {"OLLAMA_HOST": host, "OLLAMA_MODELS": str(programs.user_cache() / "models"), "OLLAMA_NO_CLOUD": "1"}
    processes.ensure("ollama", [binaries / "ollama", "serve"], env)
    processes.wait_until("ollama", lambda: _answers(host))
    return host


def _answers(host: str) -> bool:
    try:
        ollama.Client(host, timeout=3).list()
    except ConnectionError, httpx.HTTPError, ollama.ResponseError, ValueError:
        return False
    return True


def _obtain(client: ollama.Client, model: str) -> None:
    tag = ollama_tag(model)
    assert tag
    if {tag.lower(), f"{tag.lower()}:latest"} & {(known.model or "").lower() for known in client.list().models}:
        return
    try:
        if model.startswith("hf:"):
            _import(client, model.removeprefix("hf:"), tag)
        else:
            _pull(client, tag)
    except (ollama.ResponseError, httpx.HTTPError, OSError, ValueError) as error:
        raise Unavailable(f"Could not get the model {model} ({first_line(error).rsplit(': ', 1)[-1]}).") from error


def _pull(client: ollama.Client, tag: str) -> None:
    columns = (tag, BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(*columns, console=progress, transient=True) as bars:
        layers = {}
        for update in client.pull(tag, stream=True):
            if update.digest and update.total:
                if update.digest not in layers:
                    layers[update.digest] = bars.add_task(tag, total=update.total)
                    if update.total > 1e8:
                        say(f"Downloading {tag} ({update.total / 1e9:.1f} GB)")
                bars.update(layers[update.digest], completed=update.completed or 0)


def _import(client: ollama.Client, repository: str, tag: str) -> None:
    folder = hub.download(repository, _WEIGHTS, say, skip="*/*")
    say(f"Importing {repository} into Ollama, which takes a minute or two")
    files = {file.name: client.create_blob(file) for pattern in _WEIGHTS for file in folder.glob(pattern)}
    chatml = "<|im_start|>" in str(json.loads((folder / "tokenizer_config.json").read_bytes()).get("chat_template"))
    client.create(
        tag,
        files=files,
        quantize="q8_0",
        template=_CHATML if chatml else None,
        parameters={"stop": ["<|im_end|>"]} if chatml else None,
    )
