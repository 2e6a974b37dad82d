"""The formats of terrestrial scanners: a cloud per scan, each with a pose."""
