# From the repository's root: docker build --file deploy/Dockerfile --tag plangate .

ARG TERRAFORM_VERSION=1.15.5
FROM hashicorp/terraform:${TERRAFORM_VERSION} AS terraform

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
# Terraform runs git for modules; curl is for the health check.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git libssl3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/plangate plangate \
    && install --directory --owner plangate --group plangate --mode 700 /var/lib/plangate
COPY --from=terraform /bin/terraform /usr/local/bin/
COPY --from=build /usr/local/bin/plangate /usr/local/bin/

USER 10001:10001
ENV PLANGATE_LOG_FORMAT=json
VOLUME /var/lib/plangate
EXPOSE 8080
HEALTHCHECK CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8080/healthz"]
# tini reaps orphans. It signals the daemon alone, so applies can finish while that drains.
ENTRYPOINT ["tini", "--", "plangate"]
CMD ["serve", "--config", "/etc/plangate/server.toml"]
