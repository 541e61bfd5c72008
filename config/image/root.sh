#!/bin/bash
# Lays out the image's whole file system: both programs, the libraries they load, and the CA bundle.
#   root.sh FOLDER_WITH_THE_PROGRAMS ROOT
set -euo pipefail
programs=("$1/penstock" "$1/penstock-operator")
root=$2

install -D --target-directory "$root/bin" "${programs[@]}"
ldd "${programs[@]}" | grep -oP '\s\K/\S+(?= \()' | sort -u | while read -r library; do
  install -D "$library" "$root$library"
done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
