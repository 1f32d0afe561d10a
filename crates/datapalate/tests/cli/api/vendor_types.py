"""Holds requests to the types in a vendor's own package, and refuses any field that they lack."""

import json
import sys
import types
import typing
from collections import abc
from pathlib import Path
from typing import Any

import typing_extensions

# With `store` off, reasoning goes back by its content alone. The others are only ever in replies.
EXCUSED = {
    "ResponseReasoningItemParam": {"id"},
    "ResponseOutputMessageParam": {"id", "status"},
    "ResponseOutputTextParam": {"annotations"},
}


def faults(value: Any, kind: Any, at: str) -> list[str]:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing_extensions.Required, typing.Annotated):
        return faults(value, parts[0], at)
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, part, at) for part in parts), key=len)
    if origin is typing.Literal:
        return [] if value in parts else [f"{at} is {value!r}"] * 9
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        fields = typing_extensions.get_type_hints(kind, include_extras=True)
        due = {name for name, it in fields.items() if "Required[" in str(it)[:30]}
        absent = due - value.keys() - EXCUSED.get(kind.__name__, set())
        found = [f"{at}.{name} is unknown or absent" for name in absent | value.keys() - fields]
        known = value.keys() & fields
        return found + [
            one for name in known for one in faults(value[name], fields[name], f"{at}.{name}")
        ]
    if origin in (list, abc.Iterable, abc.Sequence) and isinstance(value, list):
        return [one for member in value for one in faults(member, parts[0], f"{at}[]")]
    plain = {float: (int, float), Any: object}.get(kind, origin or kind)
    fits = plain in (str, int, bool, dict, object, (int, float), type(None)) and isinstance(
        value, plain
    )
    return [] if fits else [f"{at} is no {kind}"] * 9


def check(provider: str, request: dict[str, Any]) -> list[str]:
    kind: Any
    if provider == "gemini":
        from google.genai import types as google

        for content in request.pop("contents"):
            for part in content["parts"]:
                part.pop("thoughtSignature", None)
            google.Content.model_validate(content)
        for tool in request.pop("tools"):
            google.Tool.model_validate(tool)
        google.GenerationConfig.model_validate(request.pop("generationConfig"))
        return [f"{name} is unknown" for name in request]
    if provider == "anthropic":
        from anthropic.types import message_create_params

        kind = message_create_params.MessageCreateParamsNonStreaming
    elif provider == "openai":
        from openai.types.chat import completion_create_params

        kind = completion_create_params.CompletionCreateParamsNonStreaming
    else:
        from openai.types.responses import response_create_params

        kind = response_create_params.ResponseCreateParamsNonStreaming
    assert faults({**request, "no_such_field": 1}, kind, "")
    return faults(request, kind, "")


if __name__ == "__main__":
    requests = map(json.loads, Path(sys.argv[2]).read_text().splitlines())
    sys.exit("\n".join({one for it in requests for one in check(sys.argv[1], it)}) or None)
