"""What every estimator does with its model once it has one."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from pyproj import CRS
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from mlpmds_cli.api.geometry import as_table, plain_geometry, read_geometry, with_geometry
from mlpmds_cli.api.inputs import (
    ORDERS,
    check_degrees,
    check_features,
    column_names,
    place_columns,
    read_in_order,
    read_places,
    unmasked,
    weight_column,
)
from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import load_model, save_model
from mlpmds_cli.io.artifacts.samples import map_columns
from mlpmds_cli.io.files.streams import PathLike
from mlpmds_cli.model.model import Model
from mlpmds_cli.model.projection import ExactCrs, Projection, tissot
from mlpmds_cli.model.spaces import Space, space_of
from mlpmds_cli.pipeline import Pipeline, Reduce, Scan
from mlpmds_cli.settings import DEFAULT_SEED, EDGE_TOLERANCE
from mlpmds_cli.shapes.edges import Shapes
from mlpmds_cli.shapes.mapping import Mapped, from_map, to_map
from mlpmds_cli.shapes.spreading import spread
from mlpmds_cli.stages.export import export_model
from mlpmds_cli.stages.project.additions import own_crs
from mlpmds_cli.stages.project.declared_crs import check_crs
from mlpmds_cli.threads import keep_freed_memory, ordered_map

_TASK_ROWS = 1 << 17
AnyPipeline = TypeVar("AnyPipeline", bound=Pipeline)
RandomState = int | np.random.RandomState | np.random.Generator | None


@cache
def _pools() -> ThreadpoolController:
    keep_freed_memory()
    return ThreadpoolController()


class MapEstimator(TransformerMixin, BaseEstimator):
    """A transformer whose fitted state is `model_`. Subclasses say how to learn it."""

    order: str | None
    metric: str | None
    include_zero: bool
    random_state: RandomState
    n_jobs: int | None
    _pair: tuple[str, ...] = ()  # the names of latitude and longitude in the table given to `fit`
    _had_geometry = False

    def _learn(self, pipeline: Pipeline, scan: Scan) -> Model:
        """A model of the rows that `scan` passes over."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the map of the rows of `X`. `sample_weight` says whose distances matter."""
        coordinates, shapes = self._read(X := as_table(X), fitting=True)
        usable = ~np.isnan(coordinates).any(axis=0)
        features: tuple[str, ...] = ()
        if self.order == "features":
            numbered = [f"x{index}" for index in range(len(coordinates))]
            features = tuple(getattr(self, "feature_names_in_", numbered))
        else:
            check_degrees(coordinates)
            usable &= self.include_zero | (shapes is not None) | coordinates.any(axis=0)
        if not usable.any():
            raise MlpmdsError("X has no point to learn from")
        count = coordinates.shape[1]
        weights = None if sample_weight is None else _checked_weights(sample_weight, count)

        def scan(reduce: Reduce) -> Iterator[Any]:
            def task(rows: Ints) -> Any:
                own = None if weights is None else weights[rows]
                if shapes is not None:
                    return reduce(*spread(shapes.take(rows), own)[:2])
                return reduce(coordinates[:, rows], own)

            batches = np.array_split(np.flatnonzero(usable), 1 + usable.sum() // _TASK_ROWS)
            return ordered_map(task, batches, self._jobs)

        space = space_of(features, None, self.metric)
        with self._learning(Pipeline, space) as pipeline:
            model = self._learn(pipeline, scan)
        self.model_ = model.weighted_by(weight_column(X, sample_weight))
        return self

    @contextmanager
    def _learning(self, kind: type[AnyPipeline], space: Space) -> Iterator[AnyPipeline]:
        # With more BLAS threads than one, the model would depend on the number of cores.
        with _pools().limit(limits=1):
            yield kind(space, _seed(self.random_state), self._jobs)

    def transform(self, X: Any) -> Floats:
        """Positions, (n, dim), in metres for places. A row with a NaN gets NaN."""
        return self._project(self._coordinates(X, fitting=False))[0].T

    def in_domain(self, X: Any) -> Bools:
        """Whether each row, or all the vertices of its shape, is where the model was trained."""
        coordinates, shapes = self._read(X, fitting=False)
        if shapes is None:
            return self._project(coordinates)[1]
        return self._to_map(shapes, self.model_.earth_map("A shape"), EDGE_TOLERANCE)[1]

    def transform_geometry(self, X: Any, tolerance: float = EDGE_TOLERANCE) -> Any:
        """A GeoDataFrame, GeoSeries or Arrow table like `X`, with its geometry on the map.

        Edges get vertices until they are within `tolerance` metres of their course on the map.
        """
        check_is_fitted(self)
        projection, X = self.model_.earth_map("transform_geometry"), as_table(X)
        if (found := read_geometry(X, as_shapes=True)) is None or found.shapes is None:
            raise MlpmdsError("X must be a GeoDataFrame, GeoSeries or Arrow table, with a CRS")
        return with_geometry(
            X, self._to_map(found.shapes, projection, tolerance)[0], own_crs(self.model_)
        )

    def inverse_transform_geometry(self, X: Any, tolerance: float = EDGE_TOLERANCE) -> Any:
        """The opposite of `transform_geometry`, in longitude and latitude on WGS84."""
        check_is_fitted(self)
        projection, X = self.model_.earth_map("The inverse"), as_table(X)
        geometries, declared = plain_geometry(X)
        check_crs(self.model_, declared, geometries, "X")
        found = from_map(geometries, projection, tolerance)[0]
        return with_geometry(X, found, CRS("EPSG:4326").to_json_dict())

    def crs(self, folder: PathLike | None = None) -> CRS:
        """The map as a CRS for PROJ. That of a learned map reads a mesh, written into `folder`."""
        check_is_fitted(self)
        if folder is not None:
            export_model(self.model_, folder)
            return CRS(Path(folder, "crs.wkt").read_text(encoding="utf-8"))
        if isinstance(projection := self.model_.earth_map("crs"), ExactCrs):
            return projection.named_crs(self.model_.crs_name)
        raise MlpmdsError("the CRS of a learned map reads a mesh file; give a `folder` for that")

    def inverse_transform(self, X: Any) -> Floats:
        """Degrees, (n, 2), in `order`, or else as `fit` had them; NaN off the map."""
        check_is_fitted(self)
        if set(map_columns(2)) <= set(column_names(X)):
            X = np.column_stack([unmasked(X[name]) for name in map_columns(2)])
        positions = check_array(unmasked(X), dtype=np.float64, ensure_all_finite=False).T
        inverse = self.model_.earth_map("The inverse").inverse
        if len(positions) != 2:
            raise MlpmdsError(f"positions have two columns, x and y; these have {len(positions)}")
        coordinates, _ = self._in_parallel(lambda block, _: inverse(block), positions, 2)
        return (coordinates[::-1] if self._lon_first() else coordinates).T

    def distortion(self, X: Any) -> dict[str, Floats]:
        """Tissot's measures at each row, under the names that `project` uses."""
        coordinates = self._coordinates(X, fitting=False)
        projection = self.model_.earth_map("distortion")
        check_degrees(coordinates)
        return tissot(projection, coordinates)._asdict()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """map_x, map_y and map_z, as far as the map has them."""
        check_is_fitted(self)
        if hasattr(self, "n_features_in_"):  # scikit-learn's public way to check the names
            OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array(map_columns(self.model_.dim), dtype=object)

    def save(self, path: PathLike) -> None:
        """Write the model file that the commands read."""
        check_is_fitted(self)
        save_model(path, self.model_)

    @classmethod
    def load(cls, path: PathLike, order: str | None = None) -> Self:
        """A fitted estimator from any model file. `order` is that of the arrays it will get."""
        model, estimator = load_model(path), cls()
        recorded = {key: value for stage in model.settings.values() for key, value in stage.items()}
        recorded |= {
            "order": "features" if model.space.features else order,
            "random_state": model.seed,
        }
        estimator.set_params(
            **{key: recorded[key] for key in estimator.get_params() & recorded.keys()}
        )
        estimator.model_ = model
        if model.space.features:
            estimator.n_features_in_ = len(model.space.features)
            if model.space.features != tuple(
                f"x{index}" for index in range(len(model.space.features))
            ):
                estimator.feature_names_in_ = np.array(model.space.features, dtype=object)
        return estimator

    def _coordinates(self, X: Any, fitting: bool) -> Floats:
        coordinates, shapes = self._read(X, fitting)
        if shapes is not None:
            raise MlpmdsError(
                "X has lines or polygons, and here each row must be a point; "
                "`transform_geometry` maps any geometry"
            )
        return coordinates

    def _read(self, X: Any, fitting: bool) -> tuple[Floats, Shapes | None]:
        """The rows' coordinates, and their shapes if they are not all points."""
        if not fitting:
            check_is_fitted(self)
        if self.order is not None and self.order not in ORDERS:
            raise MlpmdsError(f"order is {self.order!r}; it must be one of {', '.join(ORDERS)}")
        if self.order == "features":
            X = pa.table(X) if isinstance(X, pa.RecordBatch) else X  # or its names go unseen
            features = validate_data(self, unmasked(X), reset=fitting, dtype=np.float64).T
            check_features(features)
            return features, None
        names, altitude = (
            column_names(X := as_table(X)),
            None if fitting else self.model_.space.altitude,
        )
        found = read_geometry(X, altitude)
        pair = () if found else place_columns(names, self.order, () if fitting else self._pair)
        if fitting:
            self._pair, self._had_geometry = pair, bool(found)
            self.n_features_in_ = len(names) or 2
            if names:
                self.feature_names_in_ = np.array(names, dtype=object)
            elif hasattr(self, "feature_names_in_"):
                del self.feature_names_in_
        if found:
            unwanted = found.outlier | (found.at_zero & (not self.include_zero))
            found.coordinates[:, unwanted & fitting] = np.nan
            return found.coordinates, found.shapes
        if pair:
            coordinates, outliers = read_places(X, pair, altitude)
            coordinates[:, outliers & fitting] = np.nan
            return coordinates, None
        if altitude:
            raise MlpmdsError(f"the model needs a table with the column {altitude}")
        return read_in_order(X, self.order), None

    def _lon_first(self) -> bool:
        if self.order is not None:
            return self.order == "lonlat"
        if self._had_geometry:
            return True
        if not self._pair:
            raise MlpmdsError('say which column comes first: load with order="latlon" or "lonlat"')
        north, east = map(list(self.feature_names_in_).index, self._pair)
        return east < north

    def _project(self, coordinates: Floats) -> tuple[Floats, Bools]:
        def project(block: Floats, first_row: int) -> tuple[Floats, Bools]:
            if not self.model_.space.features:
                check_degrees(block, first_row)
            return self.model_.project(block)

        return self._in_parallel(project, coordinates, self.model_.dim)

    def _to_map(self, shapes: Shapes, projection: Projection, tolerance: float) -> Mapped:
        with _pools().limit(limits=1):
            return to_map(shapes, projection, tolerance, self._jobs)

    def _in_parallel(
        self, function: Callable[[Floats, int], tuple[Floats, Bools]], points: Floats, dim: int
    ) -> tuple[Floats, Bools]:
        count = points.shape[1]
        results, inside = np.empty((dim, count)), np.empty(count, bool)

        def task(start: int) -> None:
            rows = slice(start, start + _TASK_ROWS)
            results[:, rows], inside[rows] = function(np.ascontiguousarray(points[:, rows]), start)

        starts = range(0, count, _TASK_ROWS)
        with _pools().limit(limits=1):
            list(ordered_map(task, starts, self._jobs if len(starts) > 1 else 1))
        return results, inside

    @property
    def _jobs(self) -> int | None:
        return self.n_jobs if self.n_jobs and self.n_jobs > 0 else None


def _seed(random_state: RandomState) -> int:
    """A model records a number, so a generator gives one."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return operator.index(random_state or DEFAULT_SEED)


def _checked_weights(sample_weight: Any, rows: int) -> Floats:
    weights = check_array(
        unmasked(sample_weight), dtype=np.float64, ensure_2d=False, ensure_non_negative=True
    )
    if weights.shape != (rows,):
        raise MlpmdsError(f"sample_weight has shape {weights.shape}, and X has {rows} rows")
    return weights
