"""The tensors of datapalate's torch engine. Tokens, masks, batches and rates come ready-made."""
