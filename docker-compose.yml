# A Dask cluster on one machine, and a job that runs on it.
#
#   docker compose up --build --scale worker=4
#   docker compose run --rm job mspp pairs points.zarr --scheduler tcp://scheduler:8786 -o pairs.csv
#
# Set MSPP_VOLUME to a folder that user 1000 can write, and it is /data instead of the volume.

x-service: &service
  build: .
  init: true
  user: "1000:1000"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["${MSPP_VOLUME:-data}:/data"]

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12

services:
  scheduler:
    <<: *service
    command: dask scheduler --host scheduler --port 8786 --dashboard-address scheduler:8787
    # Whoever reaches port 8786 can run code on the workers, so it is not published.
    ports: ["127.0.0.1:8787:8787"]
    restart: unless-stopped
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://scheduler:8787/health')"]

  worker:
    <<: *service
    command: >-
      dask worker tcp://scheduler:8786 --nthreads 2 --memory-limit 4GB
      --no-dashboard --dashboard-address 127.0.0.1:8790
    deploy:
      replicas: 2
    restart: unless-stopped
    depends_on:
      scheduler: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8790/health')"]

  job:
    <<: *service
    command: >-
      mspp demo --scheduler tcp://scheduler:8786 --workers 1
      --output /data/demo.csv --html /data/demo.html
    environment:
      TMPDIR: /data/  # The workers must see the demo's temporary store.
    depends_on:
      worker: {condition: service_healthy}

volumes:
  data:
