# Mastodon, installed from source in /home/mastodon/live.
# The engine's user must be able to read its public directory.
# Cutwater has no response cache, so Puma answers every dynamic request.

x-public: &public /home/mastodon/live/public

listeners:
  - name: http
    address: ":80"
    routes:
      - redirect: "https://{host}{uri}"

  - name: https
    address: ":443"
    tls:
      acme: {email: ops@example.com}
    routes:
      - host: social.example.com
        max_body: 99MiB
        compress: true
        response_headers: {set: {Strict-Transport-Security: "max-age=63072000; includeSubDomains"}}
        # Once Mastodon's assets are built, its own page can stand in while Puma is down:
        # errors: {statuses: "500-504", file: /home/mastodon/live/public/500.html}
        routes:
          - name: streaming # WebSocket and server-sent events
            path: /api/v1/streaming
            websocket: {max_message: 1MiB, messages: {rate: 20/s, burst: 200}} # clients only subscribe and unsubscribe
            compress: false
            proxy: streaming

          - name: service-worker
            exact_path: /sw.js
            files: *public
            response_headers: {statuses: "200-399", set: {Cache-Control: "public, max-age=604800, must-revalidate"}}

          - name: assets
            path: [/assets, /avatars, /emoji, /headers, /ocr, /packs, /shortcuts, /sounds]
            files: *public
            response_headers: {statuses: "200-399", set: {Cache-Control: "public, max-age=2419200, must-revalidate"}}

          - name: uploads # anyone with an account writes these, so browsers must not run them
            path: /system
            files: {root: *public, index: none}
            response_headers:
              - set:
                  X-Content-Type-Options: nosniff
                  Content-Security-Policy: "default-src 'none'; form-action 'none'"
              - {statuses: "200-399", set: {Cache-Control: "public, max-age=2419200, immutable"}}

          - name: web
            files: {root: *public, index: none, otherwise: puma}

upstreams:
  puma:
    servers: http://127.0.0.1:3000
  streaming:
    servers: [http://127.0.0.1:4000] # one for each streaming process
    balance: least_requests
    health: {path: /api/v1/streaming/health, every: 10s}

access_log: {path: "-", redact: [access_token]}
