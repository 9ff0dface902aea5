"""Replaces PyInstaller's hook, which packs all of pyarrow: its C++ headers and its network clients are half of it."""

from PyInstaller.utils.hooks import collect_submodules

# Compiled modules import these, where PyInstaller cannot see it.
hiddenimports = [
    *collect_submodules("pyarrow.vendored"),
    "pyarrow.compute",
    "pyarrow.pandas_compat",
    "pyarrow.parquet",
]
excludedimports = ["pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs"]
