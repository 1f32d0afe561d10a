#!/bin/sh
# Trains on the first rows of the pool, and hands them in.
#
#   datapalate run tool-repair --agent cmd:examples/agents/first_rows.sh
set -e
head -n 20 pool.jsonl > dataset.jsonl
datapalate tool train_and_eval '{"dataset_path": "dataset.jsonl"}'
datapalate tool submit_final '{"dataset_path": "dataset.jsonl"}'
