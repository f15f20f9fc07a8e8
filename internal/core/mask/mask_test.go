package mask

import "testing"

func TestSecretsAreMaskedWithoutBreakingTheProtocol(t *testing.T) {
	m := New([]string{"hunter2", "hunter2-longer", `p"a<ss\word`, "first line\nsecond line\n", "result", "12345678", "UTC", ""})
	for line, want := range map[string]string{
		`A=hunter2 B=hunter2-longer TZ=UTC`: `A=[masked] B=[masked] TZ=UTC`,
		`p"a<ss\word`:                       `[masked]`,
		`12345678`:                          `[masked]`,
		`second line`:                       `[masked]`,
		`{"text":"p\"a<ss\\word, p\"a\u003css\\word"}`:     `{"text":"[masked], [masked]"}`,
		`{"text":"{\"key\":\"p\\\"a<ss\\\\word\"}"}`:       `{"text":"{\"key\":\"[masked]\"}"}`,
		`{"text":"first line\nsecond line\n"}`:             `{"text":"[masked]\n"}`,
		`{"type":"result","result":"result","n":12345678}`: `{"type":"result","result":"[masked]","n":12345678}`,
	} {
		if got := string(m.Line([]byte(line))); got != want {
			t.Errorf("%s became %s, want %s", line, got, want)
		}
	}
}
