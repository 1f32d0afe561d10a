"""Loads a chat export with the `datasets` library, and prints each row's messages."""

import json
import sys

import datasets

rows = datasets.load_dataset("json", data_files=sys.argv[1], split="train", cache_dir=sys.argv[2])
print(json.dumps([row["messages"] for row in rows]))
