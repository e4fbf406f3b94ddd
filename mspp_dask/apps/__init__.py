"""The paper's applications, each a thin layer on the engine."""
