"""Tables that no one machine holds, as Dask collections."""
