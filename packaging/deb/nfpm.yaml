# packaging/build runs nfpm in a directory that holds the installed files and a copy of this one.
name: cutwater
arch: ${ARCHITECTURE}
version: ${VERSION}
version_schema: none
section: net
priority: optional
maintainer: The Cutwater authors
license: MIT
description: |-
  XDP packet filter and reverse proxy in one
  Cutwater replaces a reverse proxy, a packet filter and a ban daemon on an edge
  node. What the proxy learns about a client, the network card enforces.
depends: [libc6, passwd, init-system-helpers]
recommends: [ca-certificates, logrotate]
suggests: [librdmacm1, ibverbs-providers]
contents:
  - {src: usr, dst: /usr, type: tree}
  - {src: etc/cutwater/cutwater.yaml, dst: /etc/cutwater/cutwater.yaml, type: config}
  - {src: etc/logrotate.d/cutwater, dst: /etc/logrotate.d/cutwater, type: config}
scripts:
  postinstall: postinst
  preremove: prerm
  postremove: postrm
