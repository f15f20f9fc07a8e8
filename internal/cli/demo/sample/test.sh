#!/bin/sh
status=0
check() {
	got=$(sh slug.sh "$1")
	[ "$got" = "$2" ] && echo "ok    $1" || { echo "FAIL  $1: got $got, want $2"; status=1; }
}
check 'Dispatch' 'dispatch'
check 'Two Words' 'two-words'
check 'Hello, World!' 'hello-world'
exit $status
