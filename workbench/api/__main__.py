"""`python -m tensorglass` is the `tensorglass` command."""

from tensorglass.workbench.cli import main

raise SystemExit(main())
