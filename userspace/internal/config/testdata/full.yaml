interfaces: [eth0, {name: eth1, mode: native}]
engine: {workers: 4, driver: epoll, user: www, memory: 2GiB, busy_poll: 50us, stop_timeout: none}
trusted_proxies:
  - 192.0.2.7/24
  - ::1
firewall: {max_bans: 1000}
listeners:
  - name: web
    address: [":443", "[0::1]:8443", "unix:web.sock", "unix:@web"]
    tls:
      certificates: {cert: chain.pem, key: /keys/key.pem}
      client_ca: ../clients.pem
    timeouts: {header: 3s, idle: 1d}
    routes:
      - host: ["App.Example.com.:443", "*.example.org"]
        max_body: 100MB
        timeouts: {connect: 1s}
        request_headers: {remove: Proxy, set: {X-Id: "id-{request_id}"}}
        response_headers: [{add: {Vary: Origin}, statuses: [200-399, 404]}]
        limit: {name: app, requests: {rate: 50/s, burst: 100}, ban: 10m, ban_after: 5}
        routes:
          - name: api
            path: //api/
            methods: [get, POST]
            from: 2001:db8::/32
            strip_prefix: true
            add_prefix: /v2/
            max_body: none
            timeouts: {response: none, stall: 5s}
            proxy: api
          - {exact_path: /a%20b/, respond: {status: 418, body: 007}}
          - proxy: http://127.0.0.1:3000
  - {address: "[::ffff:0.0.0.0]:80", protocol: http, routes: {redirect: "https://{host}{uri}"}}

upstreams:
  api:
    servers:
      - https://App.Internal
      - {url: "http+unix:///run/app.sock"}
    tls: {ca: ca.pem, server_name: api.internal, cert: c.pem, key: k.pem, verify: true}
