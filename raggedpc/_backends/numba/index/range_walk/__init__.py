"""Candidates for groups of nearby queries, with nothing built beforehand."""
