# Both programs in one image. From the top of the repository:
#   docker build -f deploy/Dockerfile -t spokewire .
ARG GO_IMAGE=golang:1.26

# Go cross-compiles, so no platform needs an emulator.
FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH TARGETVARIANT VERSION
RUN if [ "$TARGETARCH" = arm ]; then export GOARM="${TARGETVARIANT#v}"; fi && \
    CGO_ENABLED=0 GOOS="$TARGETOS" GOARCH="$TARGETARCH" go build -trimpath \
      -ldflags "-s -w -X github.com/spokewire/spokewire/internal/process.version=$VERSION" \
      -o /image/usr/local/bin/ ./cmd/... && \
    install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt && \
    install -m 644 LICENSE /image/LICENSE && \
    install -d -m 1777 /image/tmp && \
    install -d /image/var/lib /empty

FROM scratch
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /empty /var/lib/spokewire
ENV PATH=/usr/local/bin
# A number, since the kubelet cannot tell that a name is not root.
USER 65532:65532
WORKDIR /var/lib/spokewire
CMD ["hub", "--help"]
