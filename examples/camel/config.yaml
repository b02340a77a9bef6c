http:
  public_url: http://127.0.0.1:8080   # where the in_only route reports

workers:
  - name: camel-reader
    capabilities: [read-invoice]
    camel: {url: "http://127.0.0.1:9000/read", pattern: in_out}
  - name: camel-late-reader
    capabilities: [read-invoice-later]
    camel: {url: "http://127.0.0.1:9000/read-later", pattern: in_only}
