"""The ``cpu`` backend."""
