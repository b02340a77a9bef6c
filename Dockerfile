FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/ ./cmd/scheduler ./cmd/migrate

# Alpine and not scratch, so that an image made from this one can add what its script workers need.
FROM alpine:3.22
RUN adduser -D -u 10001 sluice
COPY --from=build /out/ /usr/local/bin/
USER 10001:10001
WORKDIR /home/sluice
# To be reached from outside, set SLUICE_HTTP_LISTEN=0.0.0.0:8080 and SLUICE_HTTP_TOKENS.
EXPOSE 8080
CMD ["scheduler", "run"]
