"""The NumPy twins: the readable definition of what every back end returns."""
