"""From SMILES to predictions. RDKit's logP of a few hundred small molecules stands in for your measurements."""

import itertools
import random

from rdkit import Chem
from rdkit.Chem import Crippen

from gin_jax import GINRegressor

heads, links = ["C", "O", "N", "Cl", "c1ccccc1", "C1CC1"], ["C", "CC", "C(=O)", "CO", "CNC", "C(C)", "CS"]
smiles = ["".join(parts) + "C" for parts in itertools.product(heads, links, links)]
random.Random(0).shuffle(smiles)
log_p = [Crippen.MolLogP(Chem.MolFromSmiles(text)) for text in smiles]

regressor = GINRegressor(rounds=2, epochs=10, ensemble=2).fit(smiles[:250], log_p[:250])
for text, value, spread in zip(smiles[250:253], *regressor.predict(smiles[250:253], return_std=True), strict=True):
    print(f"{text}: {value:.2f} ± {spread:.2f}")
print(f"test R² {regressor.score(smiles[250:], log_p[250:]):.2f}")
