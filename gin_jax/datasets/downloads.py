"""Data sets and splits known by name: a local copy, or else downloaded once into a cache."""

import logging
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from gin_jax.datasets.cache import get_cache_directory
from gin_jax.datasets.files import list_files
from gin_jax.errors import InputError
from gin_jax.graphs.collection import normalize_dataset_name

log = logging.getLogger(__name__)

PAPER_URL = "https://raw.githubusercontent.com/weihua916/powerful-gnns/master/dataset.zip"
TU_URL = "https://www.chrsmrrs.com/graphkerneldatasets/{}.zip"
OGB_URL = "https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download/{}.zip"
MOLECULENET_URL = "https://deepchemdata.s3-us-west-1.amazonaws.com/datasets/{}"
ERRICA_URL = (
    "https://raw.githubusercontent.com/diningphil/gnn-comparison/097d0a2c172149075e40ece474c30c222526dbcb"
    "/data_splits/{}_splits.json"
)

_RETRY_DELAYS_SECONDS = (1, 4)
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)

_PAPER = "MUTAG PTC PROTEINS NCI1 IMDBBINARY IMDBMULTI COLLAB REDDITBINARY REDDITMULTI5K"
_TU = """AIDS BZR COX2 DD DHFR ENZYMES FRANKENSTEIN IMDB-BINARY IMDB-MULTI Letter-high Letter-low Letter-med MSRC_9
MSRC_21 Mutagenicity NCI109 PROTEINS_full PTC_FM PTC_FR PTC_MM PTC_MR REDDIT-BINARY REDDIT-MULTI-5K REDDIT-MULTI-12K"""
_OGB = "bace bbbp clintox esol freesolv hiv muv pcba sider tox21 toxcast"
_MOLECULENET = {"BBBP": "BBBP.csv", "ESOL": "delaney-processed.csv", "HIV": "HIV.csv", "Tox21": "tox21.csv.gz"}
_ERRICA = {
    "CHEMICAL": "DD ENZYMES NCI1 PROTEINS_full",
    "COLLABORATIVE_DEGREE": "COLLAB IMDB-BINARY IMDB-MULTI REDDIT-BINARY REDDIT-MULTI-5K",
}
ERRICA_NAMES = " ".join(_ERRICA.values()).split()


def get_dataset_urls() -> dict[str, str]:
    return (
        dict.fromkeys(_PAPER.split(), PAPER_URL)
        | {name: TU_URL.format(name) for name in _TU.split()}
        | {f"ogbg-mol{name}": OGB_URL.format(name) for name in _OGB.split()}
        | {"ogbg-mollipo": OGB_URL.format("lipophilicity")}
        | {name: MOLECULENET_URL.format(file) for name, file in _MOLECULENET.items()}
    )


def locate(name: str) -> tuple[str, str] | None:
    """The proper spelling and the address of a known name. `tu:NAME` is any set of the TU collection."""
    if re.fullmatch(r"tu:[\w-]+", name):
        return name[3:], TU_URL.format(name[3:])
    return next(((known, url) for known, url in get_dataset_urls().items() if known.lower() == name.lower()), None)


def get_errica_url(name: str) -> str | None:
    """Return the address of the folds of Errica et al. 2020 for a data set, if they have any."""
    for directory, names in _ERRICA.items():
        for known in names.split():
            if normalize_dataset_name(name) in (
                normalize_dataset_name(known),
                normalize_dataset_name(known.removesuffix("_full")),
            ):
                return ERRICA_URL.format(f"{directory}/{known}")
    return None


def strip_dataset_name(name: str) -> str:
    """One spelling for `tu:IMDB-BINARY` and `imdbbinary.zip`."""
    return normalize_dataset_name(name.removeprefix("tu:").partition(".")[0])


def find_local_copy(name: str, directories: Sequence[str], url: str | None = None) -> Path | None:
    """Return the first copy in `directories`: an entry named like the data set, or like the file at `url`."""
    if missing := [directory for directory in directories if not Path(directory).expanduser().is_dir()]:
        raise InputError(f"data-dir cannot be {missing[0]!r}: there is no such directory")
    source_name = url.rpartition("/")[2].lower().removesuffix(".gz") if url else ""
    for directory in directories:
        paths = sorted(Path(directory).expanduser().iterdir())
        matches = [
            path for path in paths if strip_dataset_name(path.name) == normalize_dataset_name(name.removeprefix("tu:"))
        ]
        matches += [path for path in paths if path.name.lower().removesuffix(".gz") == source_name]
        matches += [path for path in paths if path.is_dir() and f"{path.name.lower()}.zip" == source_name]
        if matches:
            return matches[0]
    if directories:
        log.info("there is no copy of %s in %s", name, ", ".join(directories))
    return None


def read_download[Result](
    url: str, read: Callable[[Path], Result], validate: Callable[[Path], object], flag: str = "--data"
) -> Result:
    """Apply `read` to the cached copy of `url`, downloading it if necessary.

    Args:
        url: The file's address.
        read: Reads the file with the user's options, so it can fail on a valid file.
        validate: Raises `InputError` unless the file parses. Only a valid file enters or stays in the cache.
        flag: The flag that takes a local copy, for the error message.
    """
    *_, collection, name = url.split("/")
    cached = get_cache_directory() / re.sub(r"\W", "_", collection) / name
    if cached.exists():
        try:
            return read(cached)
        except InputError:
            if _is_valid(cached, validate):
                raise
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=get_cache_directory()) as temporary_directory:
        partial = Path(temporary_directory, name)
        try:
            _download(url, partial)
            for file in list_files(partial):
                file.read()  # This verifies the checksums of all members, not only of the requested data set.
            validate(partial)
        except Exception as error:  # Network errors have many unrelated types.
            cause = str(error).replace(str(partial), name)
            advice = f"fetch it another way, and pass the local copy with {flag} PATH or its directory with --data-dir"
            raise InputError(f"could not download {url} ({cause}); {advice}") from error
        cached.parent.mkdir(exist_ok=True)
        partial.replace(cached)
    return read(cached)


def _is_valid(path: Path, validate: Callable[[Path], object]) -> bool:
    try:
        validate(path)
    except InputError:
        return False
    return True


def _download(url: str, path: Path) -> None:
    import pooch

    for delay in (*_RETRY_DELAYS_SECONDS, None):
        try:
            pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16)(url, str(path), None)
            return
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if delay is None or status not in _TRANSIENT_STATUSES:
                raise
            log.info("%s answered with status %d; retrying in %d s", url, status, delay)
            time.sleep(delay)
