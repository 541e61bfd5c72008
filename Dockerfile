ARG RUST_IMAGE=rust:1.95-bookworm
FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package penstock --package penstock-operator \
    && config/image/root.sh target/release /image

FROM scratch
COPY --from=build /image /
ENV PATH=/bin
USER 65532:65532
ENTRYPOINT ["penstock"]
