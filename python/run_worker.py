"""What datapalate starts, alone or as each rank under torchrun."""

from datapalate_worker.protocol import serve

serve()
