package tool_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/agent/harness/tool"
)

func TestBash(t *testing.T) {
	b := newBench(t, files{"here": "x"}, ".")
	b.gives("bash", args{"command": "ls; echo err >&2; cat"}, "here\nerr\n")
	b.fails("bash", args{"command": "printf out; exit 3"}, "out\n[exit code 3]")
	b.fails("bash", args{"command": "sleep 600 | cat", "timeout": 0.05}, "timed out")
	b.fails("bash", args{"command": "true", "timeout": 600000}, "in seconds")
}

func TestABackgroundChildNeitherBlocksNorDies(t *testing.T) {
	b := newBench(t, nil, ".")
	b.gives("bash", args{"command": "mkfifo go done; (read <go; echo late; echo alive >done) & echo started"}, "started\n")
	b.gives("bash", args{"command": "echo >go; cat done"}, "alive\n")
}

func TestHugeOutputIsBounded(t *testing.T) {
	b := newBench(t, nil, ".")
	got := b.works("bash", args{"command": "echo first; head -c 70000000 /dev/zero; echo last"})
	if !strings.HasPrefix(got, "first\n") || !strings.HasSuffix(got, "last\n") || !strings.Contains(got, "bytes cut") || len(got) > 33<<10 {
		t.Errorf("got %d bytes: %.40q", len(got), got)
	}
	if streamed := strings.Join(b.streamed, ""); len(streamed) > 193<<10 {
		t.Errorf("streamed %d bytes", len(streamed))
	}
}

func TestOutputStreamsInWholeCharacters(t *testing.T) {
	b := newBench(t, nil, ".")
	job, err := b.prepare("bash", args{"command": `mkfifo go1 go2; printf 'a\xc3'; read <go1; printf '\xa9'; read <go2`})
	b.must(err)
	var parts []string
	_, err = job.Run(t.Context(), tool.Caller{Progress: func(text string) {
		parts = append(parts, text)
		b.works("bash", args{"command": "echo >go" + strconv.Itoa(len(parts))})
	}})
	if err != nil || strings.Join(parts, "|") != "a|é" {
		t.Errorf("got %q, %v", parts, err)
	}
}
