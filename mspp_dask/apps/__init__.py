"""The applications, one in each module. `base.py` says how to write one."""
