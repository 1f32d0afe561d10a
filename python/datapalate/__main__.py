"""`python -m datapalate`."""

from ._command import main

main()
