"""Normalization of labels and column names, shared by every file format and by the Python API."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

import numpy as np
from jaxtyping import Int, Shaped

LabelForm = Literal["normalized", "lower-case", "verbatim"]

_WHOLE_NUMBER = re.compile(r"(?:\+|(-))?(\d+)(?:[.,](?!000$)0*)?")  # "1,000" may be a thousand.
_BOOLEANS = {"true": "1", "false": "0", "no": "no"}
_BOOLEAN_INITIALS = ({"y", "n"}, {"t", "f"})


def normalize_column_name(name: str) -> str:
    """Return a key that ignores case, Unicode form, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def normalize_id(text: str, form: LabelForm = "normalized") -> str:
    """Return a key for a graph or node id. It is case-sensitive, and "1.0" equals "1"."""
    if form != "normalized":
        return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    number = _WHOLE_NUMBER.fullmatch(text.replace("−", "-"))
    return (number[1] or "") + number[2] if number else text


def normalize_label(label: str, form: LabelForm = "normalized") -> str:
    """Return the key by which labels are compared.

    Args:
        label: The label as text.
        form: "normalized" ignores case, spaces and Unicode form, and equates "1.0" and "true" with "1". "lower-case"
            ignores only case and a trailing ".0". Both keep the case of one- and two-letter symbols, such as CO and Co.
    """
    if form == "verbatim":
        return label
    key = normalize_id(label, form)
    folded = key.casefold()
    if form == "normalized" and folded in _BOOLEANS:
        return _BOOLEANS[folded]
    return folded if len(label if form == "lower-case" else key) > 2 else key


def merge_label_variants(
    labels: Sequence[str], counts: Int[np.ndarray, " labels"], form: LabelForm = "normalized"
) -> Shaped[np.ndarray, " labels"]:
    """Replace each class label by the most frequent variant that has the same key."""
    keys = [normalize_label(label, form) for label in labels]
    if form == "normalized" and {key.casefold() for key in keys} - {""} in _BOOLEAN_INITIALS:
        keys = [key.casefold() for key in keys]
    most_frequent = {keys[index]: labels[index] for index in np.argsort(counts, kind="stable")}
    return np.array([most_frequent[key] for key in keys], str)
