# Build from the repository's root: docker build -f ops/Dockerfile .
FROM python:3.14.8-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/freshrec \
    && /opt/freshrec/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.14.8-slim
RUN useradd --uid 10001 --create-home freshrec \
    && install -d -o freshrec -g freshrec /data
COPY --from=build /opt/freshrec /opt/freshrec
# The installed packages are read-only to this user, so compiled kernels are kept with the data.
ENV PATH=/opt/freshrec/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    FRESHREC_DATA=/data \
    NUMBA_CACHE_DIR=/data/kernels
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["freshrec"]
CMD ["serve", "--host", "0.0.0.0"]
