"""Whole jobs, each built on the layers below: run, fork, audit, import, plan and the rest."""
