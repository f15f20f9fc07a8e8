# From the top of the checkout: docker build -f deploy/Dockerfile -t dispatch .
# The image has no bundled Temporal server, so it needs DISPATCH_TEMPORAL_ADDRESS.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -buildvcs=false -o /out/ ./cmd/dispatch ./cmd/dispatchd ./cmd/dispatch-shim ./cmd/dispatch-agent

# Agents see this image's /usr: build on it to give them toolchains, or Claude Code.
FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap ca-certificates git git-lfs openssh-client \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 1000 --create-home dispatch \
 && install -d -o dispatch -g dispatch -m 700 /data
COPY --from=build /out/ /usr/local/bin/
USER dispatch
ENV DISPATCH_HOME=/data DISPATCH_LOG_FORMAT=json
VOLUME /data
HEALTHCHECK --start-period=1m CMD ["dispatch", "status"]
CMD ["dispatchd"]
