# yaml-language-server: $schema=/usr/share/cutwater/schema.json
#
# Cutwater's configuration. As shipped, it opens no port and filters no interface.
# Remove the "#" before the settings that you want, and put in your own names and addresses. Then:
#
#   cutwater check
#   cutwater reload --confirm-within 60s    # undone in a minute, in case it locks you out
#   cutwater confirm
#
# configuration.md, in share/doc/cutwater/docs/reference, lists every key.

# The interfaces on which XDP drops what is banned or blocked. It goes on while the daemon is
# stopped, until `cutwater detach --all`.
#interfaces: [eth0]

#firewall:
#  allow: [198.51.100.7]            # never dropped: name the address that you log in from
#  block: [203.0.113.0/24]
#  limits:
#    - {name: web, new_connections: 100/s, connections: 256}    # for each source

#listeners:
#  - address: ":80"
#    routes:
#      - proxy: http://127.0.0.1:3000
#        limit: {name: app, requests: {rate: 50/s, burst: 500}, ban: 10m}   # 429 first, then a ban

# logrotate looks after the *.log files in this directory.
#access_log: {path: /var/log/cutwater/access.log}
