"""The one table of file formats. It imports no format's module until a file needs it."""

import importlib
from collections.abc import Iterable
from typing import Any, NamedTuple


class Format(NamedTuple):
    """A format: its `name` for the `format` option, and its `label` for messages.

    A file is of this format if its first bytes match the pattern `signature`, or if it is a zip
    file whose list of names, one a line, has a match of `members`.

    Code is named as `module:name`, below this package:

    - `reader` makes a `readers.Reader` of a `readers.Input`.
    - `writer` is a `writers.Writer`.
    - `record` gives the artifact record in a file, or None.
    - `arrays` gives the named arrays in a file, up to a number of bytes.
    """

    name: str
    label: str
    extensions: tuple[str, ...]
    signature: bytes | None = None
    members: str | None = None
    reader: str | None = None
    writer: str | None = None
    record: str | None = None
    arrays: str | None = None
    sidecars: tuple[str, ...] = ()  # the extensions of files beside it that are parts of it
    listed: bool = True  # a folder stands for its files with these extensions
    text: bool = False  # every cell is text, and a row is a line
    nested: bool = False  # a cell can hold a list
    geometry: bool = False  # a column can hold geometry, with its CRS
    spatial: bool = False  # a map in it always has geometry
    most_rows: int | None = None
    packed: bool = False  # it may come in gzip, as text may
    unfit: str | None = None  # why no map is written in it
    joinable: bool = False  # its writer joins parts in this format; others take Parquet parts
    by_path: bool = False  # its writer takes a local path, and not an open file


def _delimited(name: str, label: str) -> Format:
    writer = "text.writer:TextWriter"
    return TEXT._replace(name=name, label=label, extensions=(f".{name}",), writer=writer)


PARQUET = Format(
    "parquet",
    "Parquet",
    (".parquet", ".parq", ".pq"),
    rb"PAR1|PARE(\x15|...\0)",  # PARE is encrypted, unless it begins a word
    reader="parquet.reader:open_parquet",
    writer="parquet.writer:ParquetWriter",
    record="parquet.reader:read_record",
    nested=True,
    geometry=True,
    joinable=True,
)
# Text has no signature. It is what no other format claims, unless that is plainly binary.
TEXT = Format(
    "text", "text", (".tab", ".txt"), reader="text.reader:open_text", text=True, joinable=True
)


def _gis(name: str, label: str, endings: str, signature: bytes | None, **more: Any) -> Format:
    """A format that GDAL reads, also from a zip file."""
    extensions = tuple(endings.split())
    more.setdefault("members", _member("|".join(extensions).replace(".", "")))
    return Format(
        name, label, extensions, signature, reader="gis.reader:open_layer", packed=True, **more
    )


def _member(endings: str) -> str:
    """A match for zip files that hold such a file, unless they are GTFS feeds."""
    return rf"(?im)\A(?![\s\S]*^stops\.txt$)[\s\S]*?(^|/)[^./\n][^/\n]*\.({endings})$"


def _xml(root: bytes) -> bytes:
    """The signature of XML with this root element."""
    prolog = rb"(\xef\xbb\xbf)?(?>\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*>)*+"
    return prolog + rb"<(\w+:)?(" + root + rb")[\s>]"


def _unread(label: str, signature: bytes | None, members: str | None = None) -> Format:
    """A format that is known only so that it can be named."""
    return Format("unread", label, (), signature, members, packed=True)


_WRITTEN: dict[str, Any] = {"writer": "gis.writer:LayerWriter", "record": "gis.reader:read_record"}
_WRITTEN |= {"geometry": True, "spatial": True, "by_path": True}
_DEGREES = "holds only longitude and latitude, so the map's CRS would be lost"
GEOPACKAGE = _gis("gpkg", "GeoPackage", ".gpkg", rb"SQLite format 3\0.{52}GP", **_WRITTEN)
SHAPEFILE = _gis(
    "shp",
    "Shapefile",
    ".shp",
    rb"\0\0\x27\x0a",
    sidecars=(".shx", ".dbf", ".prj", ".cpg"),
    unfit="cuts names to ten letters and cannot hold the map's CRS",
)
GEOJSON = _gis(
    "geojson",
    "GeoJSON",
    ".geojson .geojsonl .geojsons .geojsonseq",
    rb'(\xef\xbb\xbf)?[\s\x1e]*\{\s*"[^"]*"\s*:',
    unfit=_DEGREES,
)
GEODATABASE = _gis(
    "gdb",
    "File Geodatabase",
    ".gdb",
    None,
    members=r"(?i)\.gdb/\w+\.gdbtable\n",
    unfit="cannot hold the map's CRS",
)
UNKNOWN = Format("unknown", "a binary file of an unknown format", ())
FORMATS = [
    PARQUET,
    PARQUET._replace(name="geoparquet", extensions=(".geoparquet",), spatial=True),
    _delimited("csv", "CSV"),
    _delimited("tsv", "TSV"),
    _delimited("csv.gz", "CSV"),
    _delimited("tsv.gz", "TSV"),
    TEXT,
    Format(
        "npz",
        "NPZ",
        (".npz",),
        members=r"\A(.*\.npy\n)*\Z",
        reader="npz:open_npz",
        writer="npz:NpzWriter",
        record="npz:read_record",
        arrays="npz:read_arrays",
        listed=False,
    ),
    Format("npy", "NPY", (".npy",), rb"\x93NUMPY", arrays="npz:read_npy", listed=False),
    Format("ply", "PLY", (".ply",), rb"ply[\r\n]", reader="ply:open_ply", listed=False),
    GEOPACKAGE,
    SHAPEFILE,
    GEODATABASE,
    _gis("fgb", "FlatGeobuf", ".fgb", rb"fgb\x03fgb", **_WRITTEN),
    _unread("TopoJSON", rb'\s*\{\s*"type"\s*:\s*"Topology"'),
    _unread("Esri JSON", rb'\s*\{.*"geometryType"\s*:\s*"esriGeometry'),
    GEOJSON,
    _gis("gpx", "GPX", ".gpx", _xml(b"gpx"), unfit=_DEGREES),
    _gis("kml", "KML", ".kml .kmz", _xml(b"kml"), members=_member("kml"), unfit=_DEGREES),
    Format(
        "xlsx",
        "xlsx",
        (".xlsx",),
        members=r"(?m)^xl/workbook\.xml$",
        reader="xlsx.reader:open_sheet",
        writer="xlsx.writer:SheetWriter",
        most_rows=1_048_575,
    ),
    _unread("a GDAL virtual file (VRT), whose references are never followed", _xml(rb"\w*VRT\w+")),
    _unread("GML", _xml(b"FeatureCollection")),
    _unread("OpenStreetMap data", _xml(b"osm") + rb"|\0\0\0.\n\tOSMHeader"),
    _unread("a web page", _xml(b"html|HTML")),
    _unread("XML", rb"(\xef\xbb\xbf)?<\?xml"),
    _unread("JSON, and not GeoJSON", rb'\s*\[\s*\{\s*"'),
    _unread("an SQLite database", rb"SQLite format 3\0"),
    _unread("an old or encrypted Office file, such as .xls", rb"\xd0\xcf\x11\xe0"),
    _unread("a binary workbook (.xlsb)", None, r"(?m)^xl/workbook\.bin$"),
    _unread("an OpenDocument file, such as .ods", None, r"(?m)^mimetype$"),
    _unread(
        "a zip file of what must be unpacked first",
        None,
        r"(?i)\A(.*(/|\.(xlsx?|ods|parquet|gml|tiff?|dbf|mi[fd]|pdf|zip))\n)+\Z",
    ),
    _unread("an Access database", rb"\0\x01\0\0Standard (Jet|ACE)"),
    _unread(
        "a dBase table, without the .shp of its Shapefile", rb"\x03.[\x01-\x0c][\x01-\x1f].{8}\0\0"
    ),
    _unread("a MapInfo table", rb"(?i)!table\s|version \d+\s+charset "),
    _unread("a DXF drawing", rb"\s*0\r?\nSECTION\r?\n"),
    _unread("a TIFF raster", rb"II[*+]\0|MM\0[*+]"),
    _unread("NetCDF or HDF5", rb"CDF[\x01\x02\x05]|\x89HDF"),
    _unread("a LAS point cloud", rb"LASF.{20}\x01"),
    _unread("a Garmin FIT file", rb"[\x0c\x0e].{7}\.FIT"),
    _unread("Arrow IPC (Feather)", rb"ARROW1\0"),
    _unread("a PDF document", rb"%PDF-"),
    _unread("a picture", rb"\x89PNG|\xff\xd8\xff"),
    _unread(
        "an archive other than zip or gzip",
        rb"7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|.{257}ustar[\0 ][0 ]",
    ),
]
GIS_FORMATS = [each for each in FORMATS if each.reader == GEOPACKAGE.reader]
ARCHIVES = (".gz", ".zip")


def load(code: str) -> Any:
    """The function or class that a format names."""
    module, name = code.split(":")
    return getattr(importlib.import_module(f"{__package__}.{module}"), name)


def readable() -> list[Format]:
    return [each for each in FORMATS if each.reader]


def output_names() -> list[str]:
    """The choices of the `format` option. Compression goes by the extension alone."""
    return [each.name for each in FORMATS if each.writer and not each.name.endswith(ARCHIVES)]


def alternatives(words: Iterable[str]) -> str:
    """`a, b or c`, each once."""
    *first, last = dict.fromkeys(words)
    return f"{', '.join(first)} or {last}" if first else last
