"""Every sort, each for the keys and lengths at which it wins."""
