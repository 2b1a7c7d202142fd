# DokuWiki under php-fpm, unpacked from its release into /srv/dokuwiki.
# The engine's user must be able to read that folder, and to connect to the socket.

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
      - host: wiki.example.com
        routes:
          - name: closed # pages, uploads and password hashes are plain files; remove install.php after the first run
            path: [/data, /conf, /bin, /inc, /vendor]
            respond: {status: 403}
          - name: wiki
            max_body: 32MiB # as post_max_size in php.ini
            compress: true
            php:
              root: /srv/dokuwiki
              server: fpm
              index: doku.php
              fallback: none

upstreams:
  fpm:
    servers: ["fastcgi+unix:///run/php/php-fpm.sock"]
    max_requests: 5 # as pm.max_children
