# Synapse, a Matrix homeserver, for user IDs such as @name:example.com.
# Its listener on port 8008 needs "x_forwarded: true" in homeserver.yaml.

listeners:
  - name: http
    address: ":80"
    routes:
      - redirect: "https://{host}{uri}"

  - name: https
    address: [":443", ":8448"] # clients, and other homeservers
    tls:
      acme: {email: ops@example.com}
    routes:
      - host: matrix.example.com
        routes: # /_synapse/admin is left out, so it gets 404
          - name: matrix
            path: [/_matrix, /_synapse/client]
            max_body: 50MiB # as max_upload_size in homeserver.yaml
            timeouts: {response: 10m, stall: 10m} # /sync waits for news, and joining a large room is slow
            proxy: synapse

      - name: delegation # tells clients and servers where example.com's homeserver is
        host: example.com
        response_headers: {set: {Content-Type: application/json, Access-Control-Allow-Origin: "*"}}
        routes:
          - exact_path: /.well-known/matrix/server
            respond: {body: '{"m.server": "matrix.example.com:443"}'}
          - exact_path: /.well-known/matrix/client
            respond: {body: '{"m.homeserver": {"base_url": "https://matrix.example.com"}}'}

upstreams:
  synapse:
    servers: http://127.0.0.1:8008
    health: {path: /health, every: 10s}

access_log: {path: "-", redact: [access_token]}
