"""Tables with a row per point: those of pandas, Polars and Arrow, in memory or in a file."""
