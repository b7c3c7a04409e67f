# Run ./dev static first, and then: docker build -f Containerfile -t pagesnoop .
FROM scratch
COPY build-static/pagesnoop /pagesnoop
WORKDIR /tmp
ENTRYPOINT ["/pagesnoop"]
