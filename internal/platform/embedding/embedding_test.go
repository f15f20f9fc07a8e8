package embedding

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/dispatch/dispatch/internal/platform/embedding/embeddingtest"
)

func serve(t *testing.T, handler http.Handler) Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Client{BaseURL: server.URL + "/v1/", Key: "sk-dummy-key", Model: "small"}
}

func TestEmbed(t *testing.T) {
	model := embeddingtest.New([]string{"database", "PostgreSQL"})
	texts := []string{"Which database?", " \n", "We run on PostgreSQL now.", "Which lunch?", strings.Repeat("語", MaxTextBytes)}
	for i := range BatchSize {
		texts = append(texts, fmt.Sprint("filler ", i))
	}
	v, err := serve(t, model).Embed(t.Context(), append(texts, texts[0]))
	if err != nil {
		t.Fatal(err)
	}
	if near, far := Similarity(v[0], v[2]), Similarity(v[0], v[3]); near < 0.8 || far > 0.3 {
		t.Errorf("same group %f, other %f", near, far)
	}
	if same, blank := Similarity(v[0], v[len(texts)]), Similarity(v[0], v[1]); math.Abs(same-1) > 1e-4 || blank != 0 {
		t.Errorf("same text %f, blank text %f", same, blank)
	}
	sent := model.Requests()
	if len(sent) != 2 || len(sent[0]) != BatchSize || len(sent[0][3]) > MaxTextBytes || strings.ContainsRune(sent[0][3], utf8.RuneError) {
		t.Errorf("not batched and clipped: %.20q", sent)
	}
}

func TestBadReplies(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{401, "bad key sk-dum***", "check the key"},
		{500, "no luck for KEY", "no luck for Bearer [key]"},
		{200, "<html>", "one vector for each"},
		{200, `{"data":[{"index":0,"embedding":[1]}]}`, "one vector for each"},
		{200, `{"data":[{"index":0,"embedding":[1]},{"index":0,"embedding":[1]}]}`, "one vector for each"},
		{200, `{"data":[{"index":0,"embedding":[1]},{"index":2,"embedding":[1]}]}`, "one vector for each"},
		{200, `{"data":[{"index":0,"embedding":[1]},{"index":1,"embedding":[1,2]}]}`, "one vector for each"},
	} {
		_, err := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, strings.ReplaceAll(c.body, "KEY", r.Header.Get("Authorization")), c.status)
		})).Embed(t.Context(), []string{"a", "b"})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "sk-") {
			t.Errorf("%s: got %v", c.body, err)
		}
	}
}

func TestEncodingKeepsTheDirection(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := Vector(append(rapid.SliceOfN(rapid.Float32Range(-1, 1), 0, 100).Draw(t, "v"), 0.5)).normalised()
		if back, err := Decode(v.Encode()); err != nil || Similarity(v, back) < 0.999 {
			t.Fatalf("got %v, %v", back, err)
		}
	})
	if _, err := Decode("not base64!"); err == nil {
		t.Error("a broken vector was decoded")
	}
}

func TestALocalServerGetsNoKeyAndMayAnswerLoosely(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "sk-for-another-provider")
	client := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key := r.Header.Get("Authorization"); key != "" {
			t.Errorf("the server was sent %q", key)
		}
		fmt.Fprint(w, `{"data":[{"embedding":[1,0]},{"embedding":[0,2]}]}`) // no indexes, and as text/plain
	}))
	client.Key = ""
	got, err := client.Embed(t.Context(), []string{"a", "b"})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]Vector{{1, 0}, {0, 1}}, got); diff != "" {
		t.Errorf("vectors (-want +got):\n%s", diff)
	}
}
