package adapter

import "testing"

func TestRewindDropsTheNoteOfALaterCall(t *testing.T) {
	const (
		opening = `{"type":"user","message":"Run: r\n"}` + "\n"
		later   = `{"type":"call-started","id":"two"}` + "\n"
		result  = `{"type":"user","tool_use_id":"one"}` + "\n"
	)
	if got := string(ClaudeSessions.Rewind([]byte(opening+later+result+opening), "r", []string{"one"})); got != opening+result {
		t.Errorf("got %s", got)
	}
}
