"""Prints the versions of the packages that are named, without importing them."""

import json
import sys
from importlib import metadata


def version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


print(json.dumps({package: version(package) for package in sys.argv[1:]}))
