"""All the graphs and checkpoints that one export may choose among, each gathered when it is first asked for."""

from dataclasses import dataclass
from functools import cached_property

from tb_onnx_names.runs import experiment, files
from tb_onnx_names.runs.candidates import Boundary, Candidate, not_among
from tb_onnx_names.runs.experiment import PARTS, Holdings
from tb_onnx_names.runs.graph_candidates import Graph, graph_file, logged_graphs, numbered
from tb_onnx_names.runs.logged_models import LOGGED_MODELS
from tb_onnx_names.runs.side_files import SideFile
from tb_onnx_names.runs.stored import Stamp
from tb_onnx_names.runs.trainings import Trainings


@dataclass
class Inventory:
    label: str
    """The source, as messages name it."""
    run: str
    """The folder whose event files count first."""
    experiment: str
    roots: tuple[str, ...] = ()
    """TensorBoard's log folders."""
    model_dirs: tuple[str, ...] = ()
    """The folders of `--onnx_names_model_dir`."""
    within: str | None = None
    """The folder that the user pointed at, if that is not the whole experiment."""
    given_graph: Graph | None = None
    """The file that the user pointed at, if that is a graph."""
    given_model: Candidate | None = None
    """The file that the user pointed at, if that is a whole model."""
    is_brief: bool = False
    """Whether a sample of the checkpoints will do: see `Run.glance`."""

    @cached_property
    def boundary(self) -> Boundary:
        """A link to a run is followed, as TensorBoard follows it. Other links must stay inside."""
        linked_runs = [folder for folder, event_files in self._event_files.items() if event_files]
        folders = [self.within or self.experiment, self.experiment, *linked_runs, *self.roots, *self.model_dirs]
        return Boundary(tuple(dict.fromkeys(map(files.real, dict.fromkeys(folders)))))

    @cached_property
    def versions(self) -> dict[str, list[Graph]]:
        """The logged graphs by name, the run's own before its experiment's. Failing those, files that are graphs."""
        if self.given_graph:
            return {self.given_graph.name: [self.given_graph]}
        if self.given_model:
            return {}
        found: dict[str, list[Graph]] = {}
        for event_files in self._event_files.values():
            for name, versions in logged_graphs([each for each in event_files if not _is_picture(each)]).items():
                if name not in found and not versions[-1].facts.damage:
                    found[name] = versions
        return found or {graph.name: [graph] for graph in self.graph_files((".pb", ".pbtxt"))}

    @cached_property
    def graphs(self) -> dict[str, Graph]:
        """The newest version of each graph."""
        return {name: versions[-1] for name, versions in self.versions.items()}

    def graph_named(self, signature: str | None) -> Graph | None:
        """The graph that a signature names: `keras`, its version `keras@1`, or the `trace` of `trace:function`."""
        for name in filter(None, [signature, (signature or "").rpartition(":")[0]]):
            if name in self.graphs:
                return self.graphs[name]
            plain, _, number = name.rpartition("@")
            versions = self.versions.get(plain, [])
            if number in map(str, range(1, len(versions) + 1)):
                return numbered(versions, int(number))
        return None

    @property
    def pictures(self) -> list[Stamp]:
        """The event files that `log_model` writes for the Graphs tab, one for each model."""
        return [each for event_files in self._event_files.values() for each in event_files if _is_picture(each)]

    @property
    def picture(self) -> Graph | None:
        """The graph of the model that was logged last. It shows the scopes, and cannot be exported."""
        newest = (versions[-1] for versions in logged_graphs(self.pictures).values())
        return next((graph for graph in newest if not graph.facts.damage), None)

    @cached_property
    def holdings(self) -> Holdings:
        """What lies in the experiment, and in the folder of the same relative path under each model folder."""
        if self.given_model:
            return Holdings([self.given_model])
        top = self.within or self.experiment
        prefix = files.relative(top, self.experiment)
        found = experiment.search(top, self.boundary, f"{prefix}/" if prefix else "", is_brief=self.is_brief)
        for model_dir, mirror in self._mirrors:
            more = self._search_model_dir(model_dir, mirror)
            found.checkpoints += not_among(more.checkpoints, found.checkpoints)
            found.state_files += more.state_files
            found.side_files += more.side_files
        return found

    @property
    def checkpoints(self) -> list[Candidate]:
        """The holdings' checkpoints, without the files that only have such a name."""
        return [each for each in self.holdings.checkpoints if each.presumed.kind]

    @cached_property
    def offered(self) -> list[Candidate]:
        """What else lies in the model folders, short of what belongs to other runs."""
        found: list[Candidate] = []
        for more in self._in_model_dirs:
            found += not_among(more.checkpoints, self.holdings.checkpoints + found)
        for candidate in found:
            candidate.certain = False
        return found

    @property
    def side_files(self) -> list[SideFile]:
        """The ONNX files and samples of the experiment, and those in the model folders that are no other run's."""
        return [file for found in (self.holdings, *self._in_model_dirs) for file in found.side_files]

    @cached_property
    def keras_model(self) -> Candidate | None:
        """A stored Keras model that can lend its architecture to weights, if all such models have the same one."""
        stored = [each for each in self.holdings.checkpoints if each.certain and not each.is_only_weights]
        models = [each for each in stored if each.contents.architecture]
        return models[0] if models and all(map(models[0].is_same_model, models)) else None

    @property
    def has_events(self) -> bool:
        return any(self._event_files.values())

    @cached_property
    def trainings(self) -> Trainings:
        """A `validation` run begins in the midst of a training, so it does not count."""
        own = [stamps for folder, stamps in self._event_files.items() if files.name(folder) != "validation"]
        return Trainings(stamp for stamps in own for stamp in stamps)

    def graph_files(self, suffixes: tuple[str, ...]) -> list[Graph]:
        return [each for each in self.holdings.graph_files if each.name.endswith(suffixes) and not each.facts.damage]

    def meta_graph(self, checkpoint: Candidate) -> Graph | None:
        """The graph that `Saver` wrote beside a checkpoint."""
        path = checkpoint.path + ".meta"
        stamp = checkpoint.named_kind == "tf_checkpoint" and checkpoint.boundary.holds(path) and files.stamp(path)
        return graph_file(stamp, checkpoint.label + ".meta") if stamp else None

    @cached_property
    def _event_files(self) -> dict[str, list[Stamp]]:
        train, validation = (files.join(self.experiment, part) for part in PARTS)
        folders = dict.fromkeys([self.run, train, self.experiment, validation])
        return {folder: experiment.event_files(folder) for folder in folders}

    @cached_property
    def _in_model_dirs(self) -> list[Holdings]:
        return [self._search_model_dir(model_dir, model_dir) for model_dir in self.model_dirs]

    @cached_property
    def _mirrors(self) -> list[tuple[str, str]]:
        """Each model folder, with its "mirror": the folder in it that has the experiment's relative path.

        There is none where two log folders have an experiment of that path, since it could be either one's.
        """
        paths = [path for root in self.roots if (path := files.relative(self.experiment, root)) is not None]
        if not self.model_dirs or self.within or not paths:
            return []
        path = min(paths, key=len)
        namesakes = {files.real(folder) for root in self.roots if experiment.is_experiment(folder := _at(root, path))}
        if len(namesakes) > 1:
            return []
        return [(model_dir, _at(model_dir, path)) for model_dir in self.model_dirs]

    def _search_model_dir(self, model_dir: str, top: str) -> Holdings:
        """Searches a part of a model folder, but not the mirrors of other experiments."""
        own = [files.join(self.experiment, part) for part in PARTS]

        def belongs_to_another(folder: str) -> bool:
            runs = [_at(root, files.relative(folder, model_dir) or "") for root in self.roots]
            leads_here = any(files.relative(part, run) is not None for run in runs for part in own)
            return not leads_here and any(map(experiment.is_experiment, runs))

        if not self.boundary.holds(top):
            return Holdings()
        prefix = "/".join(filter(None, [files.name(model_dir), files.relative(top, model_dir)]))
        return experiment.search(top, self.boundary, prefix + "/", belongs_to_another, self.is_brief)


def _is_picture(event_file: Stamp) -> bool:
    return f".{LOGGED_MODELS}." in files.name(event_file.path)


def _at(folder: str, path: str) -> str:
    return files.join(folder, *path.split("/")) if path else folder
