"""Applications: thin layers on the engine."""
