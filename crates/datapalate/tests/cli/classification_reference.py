"""Scores a checkpoint on a file's items with transformers and scikit-learn alone."""

import json
import sys
from pathlib import Path

import torch
from sklearn import metrics
from transformers import AutoModelForSequenceClassification, AutoTokenizer

checkpoint, tokenizer_name, items = sys.argv[1:]
rows = [json.loads(line) for line in Path(items).read_text().splitlines()]
classes = json.loads(Path(checkpoint, "classes.json").read_text())
is_adapter = Path(checkpoint, "adapter_config.json").exists()
options = {"id2label": dict(enumerate(classes))} if is_adapter else {}
model = AutoModelForSequenceClassification.from_pretrained(
    checkpoint, dtype=torch.float32, **options
)
tokenizer = AutoTokenizer.from_pretrained(tokenizer_name)

gold, predicted, soft = [row["label"] for row in rows], [], []
for row in rows:
    inputs = tokenizer(row["text"], row.get("text_pair"), return_tensors="pt")
    with torch.no_grad():
        log_probs = model(**inputs).logits[0].log_softmax(-1)
    predicted.append(model.config.id2label[int(log_probs.argmax())])
    soft.append(float(log_probs[classes.index(row["label"])]))
found = {
    "accuracy": 100 * metrics.accuracy_score(gold, predicted),
    "macro_f1": 100 * metrics.f1_score(gold, predicted, average="macro"),
    "soft": sum(soft) / len(soft),
}
json.dump(found, sys.stdout)
