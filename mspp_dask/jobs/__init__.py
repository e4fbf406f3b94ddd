"""Runs an application as a batch job: with job files, a cluster, a state folder and a report."""
