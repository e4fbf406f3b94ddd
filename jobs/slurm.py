#!/usr/bin/env python3
"""Run a job file on workers that SLURM starts: jobs/slurm.py JOB.yaml --workers 8 --queue batch

Needs `pip install dask-jobqueue cryptography`, and a file system that the nodes share.
Other settings, such as the account, go in Dask's configuration under `jobqueue.slurm`.
"""

import os
import signal
import subprocess
import sys
from tempfile import TemporaryDirectory

import click
from dask_jobqueue import SLURMCluster
from distributed import Security


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("job", type=click.Path(exists=True, dir_okay=False))
@click.option("--workers", default=4, help="SLURM jobs to submit, each with one worker.")
@click.option("--cores", default=8, help="Cores per worker.")
@click.option("--memory", default="16GB", help="Memory per worker.")
@click.option("--walltime", default="04:00:00", help="Time limit of each worker.")
@click.option("--queue", help="The partition.")
@click.option("--interface", help="The network between the nodes, such as ib0.")
@click.option("--wait", default=3600, help="Seconds that the workers may stay in the queue.")
@click.option("--show", is_flag=True, help="Print the workers' batch script, and submit nothing.")
def main(job, workers, wait, show, **resources):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the workers are cancelled.
    # Without TLS, any user of the cluster could run code on these workers.
    keys = Security.temporary()
    with (
        TemporaryDirectory(prefix=".mspp-keys-", dir=".") as private,
        SLURMCluster(
            job_name="mspp",
            processes=1,
            security=keys,
            shared_temp_directory=os.path.abspath(private),  # noqa: PTH100
            scheduler_options={"dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
            **resources,
        ) as cluster,
    ):
        if show:
            print(cluster.job_script())
            return
        cluster.scale(jobs=workers)
        command = [sys.executable, "-m", "mspp_dask.cli", "run", job, "--wait", str(wait)]
        command += ["--scheduler", cluster.scheduler_address, "--workers", str(workers)]
        environment = os.environ | {
            "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": keys.tls_ca_file,
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": keys.tls_client_cert,
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": keys.tls_client_key,
        }
        sys.exit(subprocess.run(command, env=environment).returncode)


if __name__ == "__main__":
    main()
