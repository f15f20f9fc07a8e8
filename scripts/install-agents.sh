#!/bin/sh
# Installs the pinned agent CLIs into .tools/agents/node_modules/.bin.
# Does nothing when they are up to date.
set -eu
cd "$(dirname "$0")/.."

pins=testdata/agents
target=.tools/agents
# Written last, so that an interrupted install is done again.
stamp=$target/installed

want=$(cat $pins/package.json $pins/package-lock.json | cksum)
if [ -d $target/node_modules/.bin ] && [ -f $stamp ] && [ "$(cat $stamp)" = "$want" ]; then
	exit 0
fi

mkdir -p $target
rm -f $stamp
cp $pins/package.json $pins/package-lock.json $target
(
	cd $target
	# Only these two need their install script, which links the native program into place.
	npm ci --ignore-scripts --no-audit --no-fund
	npm rebuild @anthropic-ai/claude-code opencode-ai
)
echo "$want" >$stamp
