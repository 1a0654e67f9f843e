#!/bin/sh
# Generates the secrets of docker-compose.yml into .env. One that is there already stays as it is.
set -eu
cd "$(dirname "$0")/.."
umask 077
touch .env
chmod 600 .env
[ -z "$(tail -c 1 .env)" ] || echo >>.env

added=
for name in POSTGRES_PASSWORD AGRISTREAM_READ_KEY AGRISTREAM_WRITE_KEY AGRISTREAM_ADMIN_KEY \
    GRAFANA_PASSWORD GRAFANA_SECRET_KEY; do
    grep -Eq "^[[:space:]]*(export +)?$name *[=:] *[^[:space:]]" .env && continue
    random=$(od -An -v -N24 -tx1 /dev/urandom)
    echo "$name=$(echo "$random" | tr -d ' \n')" >>.env
    added="$added $name"
done
echo "Added to $PWD/.env:${added:- nothing, since it has every secret}" >&2
