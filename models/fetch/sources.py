"""Where a model comes from: a file, a catalogue name, a URL or the Hugging Face Hub."""

import hashlib
import logging
import os
import re
from difflib import get_close_matches
from pathlib import Path

from tercel.common.cache_dir import cache_dir, make_folder
from tercel.common.errors import ModelError, TercelError, UsageError
from tercel.inference.formats import SUFFIXES
from tercel.inference.formats.others import by_suffix
from tercel.models.fetch.catalogue import FORMER_DEFAULT, Entry, default_entry, entries
from tercel.models.fetch.download import (
    DownloadError,
    Expected,
    download,
    is_intact,
    public_address,
    unwritable,
)
from tercel.models.recipe.files import is_recipe, read_recipe

log = logging.getLogger(__name__)

_unavailable: set[Path] = set()  # where this process has failed to put the default model


def resolve_model(model: str | os.PathLike[str] | None, *, refresh: bool = False) -> Path:
    """The local file for what `-m` was given, fetched first if need be. None is the default model.

    A file wins over a catalogue name. `refresh` fetches a URL again even if it is cached.
    """
    if model is None:
        return fetch_default().path
    if os.path.exists(model) and not os.path.isdir(model):  # noqa: PTH110, PTH112
        return Path(model)
    if isinstance(model, str) and model.lower().startswith(("http://", "https://")):
        return _from_url(model, refresh)
    if isinstance(model, str) and model.startswith("hf://"):
        return _from_hub(model)

    name = os.fspath(model)
    if name in entries():
        return _from_catalogue(entries()[name])
    remedy = f"give the path of an .onnx or .tflite file, or one of: {', '.join(entries())}."
    if os.path.isdir(name):  # noqa: PTH112
        raise ModelError(f"The model {name} is a folder; {_folder_remedy(Path(name)) or remedy}")
    if other := by_suffix(name):  # Ultralytics' own commands would download such a name
        remedy = f"note that Tercel runs only .onnx and .tflite files, so {other[1]}."
    elif close := get_close_matches(name, entries(), n=1):
        remedy = f"did you mean {close[0]}?"
    if files := [name + s for s in SUFFIXES if os.path.isfile(name + s)]:  # noqa: PTH113
        remedy = f"did you mean {' or '.join(files)}?"
    raise ModelError(f"The model {name} does not exist; {remedy}")


def fetch_default() -> Entry:
    """The default model, once it is in the cache. Failing that, a cached former default serves.

    A process tries and warns only once, however many detectors it makes.
    """
    entry, former = default_entry(), entries()[FORMER_DEFAULT]
    if entry.is_cached:
        return entry
    if not former.is_cached:
        _from_catalogue(entry)
        return entry
    if entry.path in _unavailable:
        return former
    try:
        entry.fetch()
    except TercelError as error:
        _unavailable.add(entry.path)
        log.warning(
            "Using %s, which is less accurate, since the default model cannot be had (%s). Run"
            " `tercel prepare %s` with a connection and as the cache's owner, or give -m %s.",
            former.name,
            str(error).partition("; ")[0],
            entry.name,
            former.name,
        )
        return former
    return entry


def _folder_remedy(folder: Path) -> str | None:
    """What to give instead of a folder. Many exporters write one, some with model files in it."""
    files = sorted(folder.glob("*"))
    if ours := [str(file) for file in files if file.suffix.lower() in SUFFIXES]:
        return f"give one of its files, such as {' or '.join(ours[:3])}."
    for path in (folder, *files):
        if other := by_suffix(str(path)):
            return f"{path.name} is {other[0]}, so {other[1]}."
    return None


def _remote_remedy(address: str) -> str | None:
    """What to do with a file on a server, if its name shows it to be of another format."""
    file = address.rpartition("/")[2]
    other = by_suffix(file) if address.count("/") > 2 else None  # a host may end in .pt too
    return f"{file} is {other[0]}, so download it, then {other[1]}" if other else None


def model_file(model: str, *, refresh: bool = False) -> Path:
    """As `resolve_model`, but a recipe stands for the model that it names."""
    source = read_recipe(Path(model)).model_source() if is_recipe(model) else model
    return resolve_model(source, refresh=refresh)


def _from_catalogue(entry: Entry) -> Path:
    try:
        return entry.fetch()
    except DownloadError as error:
        remedies = ["check pip's connection and settings"]
        if entry.url:
            remedies = [
                "check the connection",
                f"download that file elsewhere and save it as {entry.path}",
                *(f"use -m {e.name}, which comes by pip" for e in entries().values() if e.wheel),
            ]
        raise DownloadError(
            f"Cannot get the model {entry.name}: {error}; {', '.join(remedies)}, or give any"
            " .onnx or .tflite detector with -m."
        ) from None


def _from_url(url: str, refresh: bool) -> Path:
    url, _, fragment = url.partition("#")
    if fragment and not re.fullmatch(r"sha256=[0-9a-fA-F]{64}", fragment):
        raise UsageError("After '#', a model's address takes only sha256= and 64 hex digits.")
    sha256 = fragment.removeprefix("sha256=").lower() or None
    key = hashlib.sha256(url.encode(errors="surrogateescape")).hexdigest()[:16]
    last_part = public_address(url).rpartition("/")[2]
    stem = last_part.rpartition(".")[0] if last_part.endswith(SUFFIXES) else last_part
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", stem)[:80] or "model"
    # An address need not show the format, so the file is named for what it turns out to be.
    paths = [cache_dir() / "models" / key / f"{name}{suffix}" for suffix in SUFFIXES]
    if not refresh and (cached := next((p for p in paths if is_intact(p, sha256)), None)):
        return cached
    try:
        path = download(url, paths[0], Expected("the model", sha256))
    except DownloadError as error:
        remedy = _remote_remedy(public_address(url)) or "check the address"
        raise DownloadError(f"Cannot get the model: {error}; {remedy}.") from None
    for outdated in set(paths) - {path}:
        outdated.unlink(missing_ok=True)
    return path


def _from_hub(address: str) -> Path:
    parts = re.fullmatch(r"hf://([^/]+/[^/@]+)(?:@([^/]+))?/(.+)", address)
    if parts is None or not address.endswith(SUFFIXES):
        remedy = _remote_remedy(address) or "write hf://OWNER/REPO/FILE.onnx, or .tflite"
        raise UsageError(f"{address} names no model that Tercel runs; {remedy}.")
    repository, revision, file = parts.groups()
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError:
        raise ModelError(
            "hf:// needs an extra package; run `pip install huggingface_hub`."
        ) from None
    folder = cache_dir() / "huggingface"
    try:
        make_folder(folder)
    except OSError as error:
        raise unwritable(folder, error) from error
    try:
        return Path(hf_hub_download(repository, file, revision=revision, cache_dir=folder))
    except Exception as error:  # includes those of the Hub's HTTP library, which varies by version
        causes = {
            errors.GatedRepoError: "the repository is gated; accept its terms and set HF_TOKEN",
            errors.RepositoryNotFoundError: "no such repository; set HF_TOKEN if it is private",
            errors.RevisionNotFoundError: "no such revision; check its name",
            errors.LocalEntryNotFoundError: "the Hub cannot be reached; check the connection",
            errors.EntryNotFoundError: "the repository has no such file; check its name",
        }
        cause = next((c for kind, c in causes.items() if isinstance(error, kind)), None)
        cause = cause or str(error).strip().partition("\n")[0].rstrip(".")
        raise DownloadError(f"Cannot get {address}: {cause}.") from error
