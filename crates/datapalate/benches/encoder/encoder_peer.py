"""The retrieval benchmark's trial in sentence-transformers, as a careful user would write it.

It has the library's own loss and length-sorted encoding, a fused optimiser, no dropout and no
trainer. A text that comes twice is encoded once for evaluation. Imports and loading are not timed.
"""

import json
import math
import sys
import time
from pathlib import Path
from typing import Any

import onednn
import torch
import transformers
from sentence_transformers import SentenceTransformer, util
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

ENCODING_BATCH = 64


def loss_of(model: Any, rows: list[list[str]]) -> torch.Tensor:
    """The library's loss, but for other copies of a query's own positive."""
    columns = [list(column) for column in zip(*rows, strict=True)]
    features = [model.preprocess(column) for column in columns]
    documents = [
        ids[mask.bool()].tolist()
        for column in features[1:]
        for ids, mask in zip(column["input_ids"], column["attention_mask"], strict=True)
    ]
    copies = torch.tensor(
        [[one == positive for one in documents] for positive in documents[: len(rows)]]
    )
    copies.fill_diagonal_(False)
    loss = MultipleNegativesRankingLoss(
        model, similarity_fct=lambda a, b: util.cos_sim(a, b).masked_fill(copies, -torch.inf)
    )
    return loss(features, None)


def train(model: Any, steps: list[list[list[str]]], settings: dict[str, Any]) -> list[float]:
    trained = list(model.parameters())
    optimizer = torch.optim.AdamW(
        [
            {"params": [parameter for parameter in trained if parameter.ndim > 1]},
            {
                "params": [parameter for parameter in trained if parameter.ndim == 1],
                "weight_decay": 0,
            },
        ],
        lr=settings["learning_rate"],
        betas=(settings["beta1"], settings["beta2"]),
        eps=settings["epsilon"],
        weight_decay=settings["weight_decay"],
        fused=True,
    )
    warmup = math.ceil(settings["warmup"] * len(steps))
    name = settings["schedule"].replace("constant", "constant_with_warmup")
    schedule = transformers.get_scheduler(name, optimizer, warmup, len(steps))
    losses = []
    for rows in steps:
        loss = loss_of(model, rows)
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(trained, settings["clip"], foreach=True)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def main() -> None:
    work = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    torch.set_num_threads(work["threads"])
    if work["timed"]:
        onednn.use_if_quicker()
    # Evaluation mode turns dropout off, and changes nothing else.
    model = SentenceTransformer(work["model"], device="cpu").eval()
    model.max_seq_length = work["max_tokens"]

    started = time.perf_counter()
    losses = train(model, work["steps"], work["optimizer"])
    trained = time.perf_counter()
    texts = list(dict.fromkeys(work["texts"]))
    encoded = model.encode(texts, batch_size=ENCODING_BATCH, normalize_embeddings=True)
    times = {
        "training_seconds": trained - started,
        "embedding_seconds": time.perf_counter() - trained,
    }
    path = Path("/proc/self/status")
    status = path.read_text() if path.exists() else ""
    by_text = dict(zip(texts, encoded.tolist(), strict=True))
    vectors = [by_text[text] for text in work["texts"]]
    json.dump({"losses": losses, "vectors": vectors, "status": status, **times}, sys.stdout)


if __name__ == "__main__":
    main()
