listeners:
  - address: ":80"
    routes:
      - connect: {allow: ["*.Example.com:443", "*:8000-8999", "192.0.2.7/24:*", "[2001:db8::/32]:22", "[::ffff:192.0.2.1]:1"]}
      - websocket: {max_message: 1KiB, messages: {rate: 5/s, burst: 9}}
        routes:
          - path: /live
            hub: {publish_token_file: hub.token, history: 7, origins: ["HTTPS://App.Example:443/", "http://[::1]:443", "*"]}
          - {path: /short, hub: hub.token, websocket: {messages: none}}
          - {proxy: "http://a", websocket: {max_message: none}}
  - address: ":443"
    protocol: tcp
    tls: {acme: {}}
    routes:
      - {sni: [DB.example.com., b.example.com], from: "::1", limit: 1/s, proxy: db}
      - {sni: c.example.com, proxy: "tcp+unix://@c"}
  - address: ":9000"
    protocol: rpc
    routes:
      - {rpc_methods: [0, 2-4294967295], max_message: 16MiB, routes: {proxy: "rpc+tls://a:1"}}
      - proxy: rpc://a:2
upstreams:
  db:
    servers: ["tcp://a:5432", "tcp+tls+unix:///db"]
    tls: {server_name: db}
    proxy_protocol: v2
    health: {every: 1s}
