"""Runs the command line as `python -m kaldiplug`."""

from kaldiplug.cli.main import main

raise SystemExit(main())
