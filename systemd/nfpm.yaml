# The Debian package. scripts/package.sh sets the variables and fills $STAGE.
name: tidemark
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: net
priority: optional
maintainer: The Tidemark authors
license: MIT
description: |
  edge gateway for buffered IoT sensors
  Tidemark takes MQTT readings, keeps them on disk through outages with their
  event times intact, and delivers them over MQTT, HTTP or Kafka.
depends: [passwd]
recommends: [ca-certificates]
umask: 0o022

contents:
  - { src: "${STAGE}/tidemark", dst: /usr/bin/tidemark, expand: true, file_info: { mode: 0o755 } }
  - { src: systemd/tidemark.service, dst: /usr/lib/systemd/system/tidemark.service, file_info: { mode: 0o644 } }
  - { src: configs/tidemark.toml, dst: /etc/tidemark/tidemark.toml, type: config|noreplace, file_info: { mode: 0o640 } }
  - { src: "${STAGE}/share", dst: /usr/share, type: tree, expand: true }

scripts:
  postinstall: systemd/postinst
  preremove: systemd/prerm
  postremove: systemd/postrm
