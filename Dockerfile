FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# A new volume takes the owner of the folder that it covers.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates openssl \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 --mode 0700 /data /keys /sealed
COPY --from=build /source/target/release/hookledger /usr/local/bin/
USER 10001:10001
WORKDIR /etc/hookledger
ENV HOOKLEDGER_DATA=/data HOOKLEDGER_KEYS=/keys HOOKLEDGER_ADMIN=0.0.0.0:8081
# So that a container that is run without volumes can still be recovered from.
VOLUME /data /keys
EXPOSE 8080
ENTRYPOINT ["hookledger"]
CMD ["serve"]
