"""SMILES to RDKit molecules whose features do not depend on how the SMILES was written."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tqdm import tqdm

from gin_jax.extras import import_extra
from gin_jax.graphs.options import MoleculeOptions

MAX_SMILES_LENGTH = 10_000
# RDKit would silently truncate a molecule at a stray space or line break. CXSMILES may follow, between bars.
_UNBROKEN = re.compile(r"[!-~]+( \|[ -~]*\|)?")
_ATOM_MAP = re.compile(r":\d+\]")
_STEREO_MARK = re.compile(r"[@/\\]")
# The CIP rules can take exponential time on symmetric cages. This is RDKit's suggested bound.
_MAX_CIP_ITERATIONS = 1_250_000


class ParsedMolecule(NamedTuple):
    """`molecule` is None if RDKit rejects the SMILES. Atoms keep their input order."""

    molecule: Any
    was_stripped: bool = False


def parse_smiles(
    smiles: Sequence[str], options: MoleculeOptions, *, neutralize: bool = False
) -> Iterator[ParsedMolecule]:
    """Parse each string, without atom maps and, unless `options.keep_salts`, without counter-ions and solvents.

    A stripped molecule is neutralized. With `neutralize`, so are all others.
    """
    chem, base = import_extra("rdkit.Chem", "molecules"), import_extra("rdkit.rdBase", "molecules")
    is_standardized = options.chirality != "written"
    with base.BlockLogs():
        for text in tqdm(smiles, unit=" molecules", delay=3, mininterval=1, leave=False):
            is_valid = len(text) <= MAX_SMILES_LENGTH and _UNBROKEN.fullmatch(text.strip())
            text = _ATOM_MAP.sub("]", text.strip()) if is_standardized else text.strip()
            molecule = parsed = chem.MolFromSmiles(text) if is_valid else None
            if parsed is not None and "." in text and not options.keep_salts:
                molecule = _strip_salts(parsed)
            was_stripped = molecule is not parsed
            if molecule is not None and neutralize and not was_stripped:
                molecule = _neutralize(molecule)
            if molecule is not None and is_standardized and _STEREO_MARK.search(text):
                molecule = _standardize_stereo(molecule, uses_cip=options.chirality == "cip")
            yield ParsedMolecule(molecule, was_stripped)


def compute_scaffolds(smiles: Sequence[str], options: MoleculeOptions) -> list[str]:
    """Return each molecule's Bemis-Murcko scaffold, with its stereochemistry. It is empty if there is no ring."""
    chem = import_extra("rdkit.Chem", "molecules")
    murcko = import_extra("rdkit.Chem.Scaffolds.MurckoScaffold", "molecules")
    if options.chirality != "written":
        smiles = [_ATOM_MAP.sub("]", text) for text in smiles]
    scaffolds = []
    parsed = parse_smiles(smiles, options._replace(chirality="written"))
    for text, (molecule, _) in zip(smiles, parsed, strict=True):
        if molecule is not None and options.chirality != "written" and _STEREO_MARK.search(text):
            # Which stereo marks survive the removal of side chains depends on the atom order.
            molecule = chem.MolFromSmiles(chem.MolToSmiles(molecule)) or molecule
        scaffolds.append("" if molecule is None else murcko.MurckoScaffoldSmiles(mol=molecule, includeChirality=True))
    return scaffolds


@functools.cache
def _create_standardizers() -> tuple[list[Any], Any]:
    chem = import_extra("rdkit.Chem", "molecules")
    standardize = import_extra("rdkit.Chem.MolStandardize.rdMolStandardize", "molecules")
    # RDKit's second list has counter-ions that the standardizer's lacks, such as tosylate.
    salts = import_extra("rdkit.Chem.SaltRemover", "molecules").SaltRemover().salts
    salt_data = "".join(f"salt\t{chem.MolToSmarts(salt)}\n" for salt in salts)
    removers = [
        standardize.FragmentRemover(skip_if_all_match=True),
        standardize.FragmentRemoverFromData(salt_data, skip_if_all_match=True),
    ]
    return removers, standardize.Uncharger()


def _strip_salts(molecule: Any) -> Any:
    """Return the neutralized remainder, or `molecule` itself if it has no known counter-ion or solvent."""
    chem, (removers, _) = import_extra("rdkit.Chem", "molecules"), _create_standardizers()
    stripped = molecule
    for remover in removers:
        stripped = remover.remove(stripped) if len(chem.GetMolFrags(stripped)) > 1 else stripped
    if stripped.GetNumAtoms() == molecule.GetNumAtoms():
        return molecule
    neutral = _neutralize(stripped)
    # A calcium salt has its anion twice.
    if len(chem.GetMolFrags(neutral)) > 1:
        fragments = chem.GetMolFrags(neutral, asMols=True)
        return fragments[0] if len(set(map(chem.MolToSmiles, fragments))) == 1 else neutral
    return neutral


def _neutralize(molecule: Any) -> Any:
    chem, (_, uncharger) = import_extra("rdkit.Chem", "molecules"), _create_standardizers()
    neutral = uncharger.uncharge(molecule)
    # Sanitizing updates hybridization and conjugation, as in aniline, and finds the rings.
    chem.SanitizeMol(neutral, catchErrors=True)
    return neutral


def _standardize_stereo(molecule: Any, *, uses_cip: bool) -> Any:
    """Return a copy, for featurization only, whose chiral tags are independent of the atom order.

    A tag is relative to the order of the atom's bonds, so it is taken from the canonical SMILES. With `uses_cip`,
    R and S replace the two tetrahedral tags, which also separates enantiomers of symmetric molecules.
    """
    chem = import_extra("rdkit.Chem", "molecules")
    canonical = chem.MolFromSmiles(chem.MolToSmiles(molecule))
    if canonical is None or canonical.GetNumAtoms() != molecule.GetNumAtoms():
        return molecule
    if uses_cip:
        _replace_tags_by_cip_labels(canonical)
    input_indices = list(molecule.GetPropsAsDict(includePrivate=True, includeComputed=True)["_smilesAtomOutputOrder"])
    return chem.RenumberAtoms(canonical, sorted(range(len(input_indices)), key=input_indices.__getitem__))


def _replace_tags_by_cip_labels(molecule: Any) -> None:
    chem = import_extra("rdkit.Chem", "molecules")
    tags = {"R": chem.CHI_TETRAHEDRAL_CW, "S": chem.CHI_TETRAHEDRAL_CCW}
    centres = [atom for atom in molecule.GetAtoms() if atom.GetChiralTag() in tags.values()]
    if not centres:
        return
    try:
        indices = [atom.GetIdx() for atom in centres]
        chem.rdCIPLabeler.AssignCIPLabels(molecule, indices, maxRecursiveIterations=_MAX_CIP_ITERATIONS)
    except RuntimeError:  # The canonical tags are independent of the atom order too.
        return
    for atom in centres:
        if atom.HasProp("_CIPCode"):
            atom.SetChiralTag(tags.get(atom.GetProp("_CIPCode").upper(), atom.GetChiralTag()))
