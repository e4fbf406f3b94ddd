FROM python:3.13-slim

# pip compiles bytecode as it installs, which the user below could not. Bokeh draws the dashboard.
COPY pyproject.toml README.md /source/
COPY mspp_dask /source/mspp_dask
RUN pip install --no-cache-dir "/source[s3]" bokeh && rm -r /source

# A new volume on /data takes this folder's owner.
RUN useradd --uid 1000 --create-home mspp && install -d -o mspp -g mspp /data
USER 1000:1000
WORKDIR /data
ENV NUMBA_CACHE_DIR=/tmp/numba

CMD ["mspp", "--help"]
