"""Files of arrays: NumPy's .npy and .npz, and HDF5. Nothing is ever unpickled."""
