"""From requests to experiments: reading each data set once, and migrating runs that an earlier release began."""

import json

from gin_jax.datasets.loading import load, log_collection
from gin_jax.errors import InputError
from gin_jax.experiments.experiment import Experiment
from gin_jax.experiments.migration import migrate_identity, migrate_settings
from gin_jax.experiments.run_directory import Identity
from gin_jax.experiments.settings import Settings
from gin_jax.experiments.tables.layout import Request
from gin_jax.graphs.collection import Graphs


class ExperimentBuilder:
    """Builds experiments that share the data which they have in common."""

    def __init__(self, *, one_model: bool) -> None:
        self._one_model = one_model
        self._collections: dict[str, Graphs] = {}

    def build(self, request: Request) -> Experiment:
        settings = request.settings
        if request.release:
            settings, graphs = migrate_settings(settings, request.release, self._read_graphs)
        else:
            graphs = self._read_graphs(settings)
        if request.checksum and request.checksum != graphs.checksum():
            raise InputError(f"{settings.data} is not the data that these results came from: its checksum differs")
        return Experiment(graphs, settings, request.grid, one_model=self._one_model)

    def complete_identity(self, request: Request, identity: Identity, stored: Identity) -> Identity:
        """Fill in each setting that `stored` lacks with its default. `identity` is that of `request`."""
        stored = migrate_identity(stored, is_scaffold_split=request.settings.split == "scaffold")
        explicit = request.settings.model_dump(exclude_unset=True)
        if missing := (identity.keys() - stored.keys()) & (explicit.keys() | request.grid.keys()):
            settings = Settings.parse({name: value for name, value in explicit.items() if name not in missing})
            grid = {name: values for name, values in request.grid.items() if name not in missing}
            identity = self.build(request._replace(settings=settings, grid=grid, checksum=None)).identity
        return identity | stored

    def _read_graphs(self, settings: Settings) -> Graphs:
        key = json.dumps([settings.data, settings.read_options])
        if key not in self._collections:
            self._collections[key] = load(settings.data, **settings.read_options)
            log_collection(self._collections[key])
        return self._collections[key]
