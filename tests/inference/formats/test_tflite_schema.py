"""Reading the generated code of the `tflite` package."""

import subprocess
import sys

SCRIPT = """
import sys
from tercel.inference.formats.tflite import schema

if sys.argv[1] == "moved":
    schema.find_spec = lambda name: None
print({op: schema.read_options(op) for op in schema.enum_names("BuiltinOperator").values()})
print("tflite" in sys.modules)
"""


def test_the_package_is_imported_only_if_its_files_have_moved_and_gives_the_same_options():
    (by_path, imported), (by_import, imported_once_moved) = (
        subprocess.check_output([sys.executable, "-c", SCRIPT, files], text=True).splitlines()
        for files in ("in place", "moved")
    )
    assert "'CONV_2D': {'padding': 'SAME'" in by_path
    assert by_import == by_path
    assert (imported, imported_once_moved) == ("False", "True")
