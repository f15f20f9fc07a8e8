#!/bin/sh
# Creates the namespace unless it exists. Temporal opens its port before it answers, so this tries for two minutes.
set -eu

for _ in $(seq 60); do
	if temporal operator namespace describe --namespace default >/dev/null 2>&1; then
		exit 0
	fi
	temporal operator namespace create --namespace default --retention 720h || true # The next round finds out.
	sleep 2
done
echo "Temporal has no namespace after two minutes. See: docker compose logs temporal" >&2
exit 1
