FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --mode 0700 /data /keys
COPY --from=build /source/target/release/hookledger /usr/local/bin/
USER 10001
ENV HOOKLEDGER_DATA=/data HOOKLEDGER_KEYS=/keys HOOKLEDGER_ADMIN=0.0.0.0:8081
ENTRYPOINT ["hookledger"]
CMD ["serve"]
