"""Cuts the text that the built-in tasks ship out of three public data sets.

python cut_text.py DATA, where DATA holds the folders snips, banking77 and melo-usa. Each task's
README says where those come from.
"""

import csv
import gzip
import json
import re
import sys
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path
from typing import Any

# Below the similarity at which datapalate calls a row a copy of an item.
NEAR = 0.6
SHINGLE = 5
QUOTED = 0.85
QUOTABLE_SHINGLES = 25

MOST_REQUEST_WORDS = 16
MOST_NAME_WORDS = 5
LEAST_NAMES = 10

# Each intent's tool, and the parameter of each slot. A slot without one is no argument, and a
# request with a slot that is not listed is left out.
TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "AddToPlaylist": (
        "add_to_playlist",
        {"playlist": "playlist", "artist": "item", "entity_name": "item"}
        | {"music_item": "", "playlist_owner": ""},
    ),
    "GetWeather": (
        "get_weather",
        {"city": "place", "state": "place", "country": "place", "geographic_poi": "place"}
        | {"timeRange": "time", "condition_description": "", "condition_temperature": ""},
    ),
    "PlayMusic": (
        "play_music",
        {"artist": "artist", "service": "service", "music_item": "", "year": "", "sort": ""},
    ),
    "RateBook": (
        "rate_book",
        {"object_name": "title", "rating_value": "rating", "best_rating": "", "rating_unit": ""},
    ),
}


class Distinct:
    """Remembers texts, so that none is taken that nearly copies an earlier one."""

    def __init__(self) -> None:
        self.sizes: list[int] = []
        self.holders: dict[str, list[int]] = defaultdict(list)

    def takes(self, text: str) -> bool:
        plain = " ".join(re.findall(r"\w+", text.lower()))
        own = {plain[at : at + SHINGLE] for at in range(max(len(plain) - SHINGLE, 0) + 1)}
        for other, shared in Counter(chain(*(self.holders[part] for part in own))).items():
            fewer = min(len(own), self.sizes[other])
            is_quoted = fewer >= QUOTABLE_SHINGLES and shared >= QUOTED * fewer
            if is_quoted or shared >= NEAR * (len(own) + self.sizes[other] - shared):
                return False
        for part in own:
            self.holders[part].append(len(self.sizes))
        self.sizes.append(len(own))
        return True


def spaced(text: str) -> str:
    return " ".join(text.split())


def snips(folder: Path) -> dict[str, list[tuple[str, dict[str, str]]]]:
    """Each tool's requests, with their arguments."""
    distinct, found = Distinct(), defaultdict(list)
    for intent, (tool, parameters) in TOOLS.items():
        # One file has a few bytes that are not UTF-8. Their requests are left out.
        content = (folder / f"train_{intent}_full.json").read_text("utf-8", errors="replace")
        for row in json.loads(content)[intent]:
            text = spaced("".join(piece["text"] for piece in row["data"]))
            slots = [piece for piece in row["data"] if parameters.get(piece.get("entity")) != ""]
            slots = [(parameters.get(s["entity"]), s["text"]) for s in slots if "entity" in s]
            arguments = {name: spaced(value) for name, value in slots if name}
            is_whole = 0 < len(arguments) == len(slots) and "\ufffd" not in text
            if is_whole and len(text.split()) <= MOST_REQUEST_WORDS and distinct.takes(text):
                found[tool].append((text, arguments))
    return found


def banking(folder: Path) -> dict[str, list[str]]:
    """Each intent's questions."""
    distinct, found = Distinct(), defaultdict(list)
    for split in ("train", "test"):
        with (folder / f"{split}.csv").open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                if distinct.takes(row["text"]):
                    found[row["category"]].append(spaced(row["text"]))
    return found


def table(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text("utf-8").splitlines()]


def melo(folder: Path) -> list[dict[str, list[str]]]:
    """Each occupation's names in ESCO, and the titles in O*NET that are linked to it."""
    names, titles, distinct = defaultdict(list), defaultdict(list), Distinct()
    elements = [(key[:7], spaced(name)) for key, name in table(folder / "corpus_elements.tsv")]
    # A name that two occupations share would be a right answer that counts as wrong.
    owners = Counter(name for _, name in {(key, name.lower()) for key, name in elements})
    links = {query: key[:7] for query, _, key, _ in table(folder / "annotations.tsv")}
    for query, title in table(folder / "queries.tsv"):
        if distinct.takes(title):
            titles[links[query]].append(spaced(title))
    for key, name in elements:
        is_plain = owners[name.lower()] == 1 and len(name.split()) <= MOST_NAME_WORDS
        if is_plain and distinct.takes(name):
            names[key].append(name)
    return [
        {"names": own, "titles": titles[key]}
        for key, own in names.items()
        if len(own) >= LEAST_NAMES or (titles[key] and len(own) > 2)
    ]


def save(task: str, content: Any) -> None:
    text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    packed = gzip.compress(text.encode(), mtime=0)
    (Path(__file__).parent / task / "text.json.gz").write_bytes(packed)


if __name__ == "__main__":
    data = Path(sys.argv[1])
    save("slot-repair", snips(data / "snips"))
    save("intent-labels", banking(data / "banking77"))
    save("job-titles", melo(data / "melo-usa"))
