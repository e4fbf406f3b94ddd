"""The step that turns texts into sparse rows of shingles, which the sparse space then searches."""
