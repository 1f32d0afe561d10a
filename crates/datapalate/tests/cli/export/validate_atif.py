"""Validates trajectories with Harbor's own model, and prints how many steps each has."""

import sys
from pathlib import Path

from harbor.models.trajectories import Trajectory

print([len(Trajectory.model_validate_json(Path(file).read_text()).steps) for file in sys.argv[1:]])
