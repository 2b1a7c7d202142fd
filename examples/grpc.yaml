# A gRPC service on three servers that speak HTTP/2 without TLS.
# Each call is balanced by itself, even when a client keeps one connection.

firewall:
  abuse: {ban: 10m} # rapid resets and the other HTTP/2 floods

listeners:
  - name: grpc
    address: ":443"
    tls:
      acme: {email: ops@example.com}
    routes:
      - host: api.example.com
        timeouts: {response: none} # callers set their own deadlines
        routes:
          - name: reflection # a method's path is /PACKAGE.SERVICE/METHOD
            path_regex: '^/grpc\.reflection\.'
            allow: 198.51.100.0/24
            proxy: service
          - {path: /grpc.health.v1.Health, proxy: service, access_log: none}
          - {name: calls, proxy: service}

upstreams:
  service:
    servers:
      - h2c://192.0.2.11:50051
      - h2c://192.0.2.12:50051
      - {url: "h2c://192.0.2.13:50051", weight: 2}
    balance: least_requests
    health: {every: 2s} # with no path, a probe only connects

access_log: {path: "-", format: json}
