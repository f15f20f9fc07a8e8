#!/bin/sh
# Turns a title into the last part of a URL: "Hello, World!" becomes "hello-world".
printf '%s\n' "$1" | tr 'A-Z' 'a-z' | sed 's/[^a-z0-9]/-/g; s/^-//; s/-$//'
