"""Devices, row splits, validation and errors: what every other layer builds on."""
