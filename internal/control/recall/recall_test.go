package recall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/platform/embedding"
	"github.com/dispatch/dispatch/internal/platform/embedding/embeddingtest"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func TestRecall(t *testing.T) {
	postgres := testenv.Postgres(t)
	for _, database := range databases {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			f := open(t, database, postgres)
			t.Run("embeddings join in and survive outages", func(t *testing.T) { meaning(f.another(t)) })
			t.Run("only what is in scope is found", func(t *testing.T) { scoping(f.another(t)) })
			t.Run("any text stays text", func(t *testing.T) { anyText(f.another(t)) })
			t.Run("memories are kept once and forgotten", func(t *testing.T) { memories(f.another(t)) })
			t.Run("a fact surfaces 5,000 messages later", func(t *testing.T) { oldFact(f.another(t)) })
		})
	}
}

func TestFusePrefersAgreement(t *testing.T) {
	if got := fuse([]int64{1, 2, 3}, nil, []int64{4, 3}); !slices.Equal(got, []int64{3, 1, 4, 2}) {
		t.Errorf("got %v", got)
	}
}

func (f fixture) messages(query string, limit int) (texts []string) {
	for _, m := range must(f.Messages(f.t.Context(), f.space, math.MaxInt64, query, limit)) {
		texts = append(texts, m.Text)
	}
	return texts
}

func (f fixture) memories(query string) (texts []string) {
	for _, m := range must(f.Memories(f.t.Context(), f.workspace, query, 5)) {
		texts = append(texts, m.Text)
	}
	return texts
}

func (f fixture) expect(got []string, want ...string) {
	f.t.Helper()
	if !slices.Equal(got, want) {
		f.t.Errorf("got %.100q, want %.100q", got, want)
	}
}

func oldFact(f fixture) {
	const rare, common = "We decided that invoices get rounded half to even.", "The staging database listens on port 6543."
	f.say(rare, common)
	f.fill(5000)
	f.expect(f.messages("How do we round an invoice in the test build?", 1), rare)
	f.expect(f.messages("Which port is the staging database listening on?", 1), common)
	f.expect(f.messages("What is the weather in Lisbon?", 5))
	f.expect(f.messages("Is the Lisbon weather a test?", 5))
	f.inSpace(func(_ *store.Tx, space *run.Space) error { space.Messages += 10 * horizon; return nil })
	f.say("Much later.")
	f.expect(f.messages("How do we round an invoice in the test build?", 1), rare)
}

func scoping(f fixture) {
	other := f.another(f.t)
	other.say("kiwi elsewhere")
	other.remember("kiwi elsewhere")
	f.expect(f.messages("kiwi", 5))
	f.say("kiwi one", "kiwi two")
	f.add(run.Message{Text: "kiwi unlisted", Unlisted: true})
	f.add(run.Message{Text: "kiwi queued", Queued: true})
	f.expect(f.messages("kiwis", 5), "kiwi two", "kiwi one")
	f.expect(other.messages("kiwi", 5), "kiwi elsewhere")
	f.expect(f.memories("kiwi"))
	if found := must(f.Messages(f.t.Context(), f.space, 2, "kiwi", 5)); len(found) != 1 || found[0].Seq != 1 {
		f.t.Errorf("before seq 2: got %v", found)
	}
}

func anyText(f fixture) {
	var log strings.Builder
	for i := 0; log.Len() < 100_000; i++ {
		fmt.Fprintf(&log, "line%d retry count ", i%500)
	}
	huge := log.String() + strings.Repeat("x", 1<<20-log.Len()-7) + " needle"
	const code, chinese, russian = "Set maxRetryCount in HTTPServer.", "数据库密码在保险箱里", "Пароль в сейфе"
	f.say(code, chinese, russian, "", "\x00\xff ___ \u0301", huge)
	f.expect(f.messages("MAX_RETRY_COUNT", 1), code)
	f.expect(f.messages("the retry count", 1), code)
	f.expect(f.messages(`"http" AND (server* OR NEAR(' \ :* & ! {words}: -^`+"\x00\xff", 5), code)
	f.expect(f.messages("密码是什么？", 5), chinese)
	f.expect(f.messages("пароль?", 5), russian)
	f.expect(f.messages(huge, 1), huge)
	f.expect(f.messages("needle", 5), huge)
	f.expect(f.messages(`"" * NOT`, 5))
}

func memories(f fixture) {
	ctx, other := f.t.Context(), f.another(f.t)
	first, second := f.remember("Deploys go out\non Tuesdays."), f.remember(strings.Repeat("é", team.MaxMemoryBytes/2))
	f.expect([]string{f.remember("\uFEFFDeploys go out\r\non Tuesdays.\r\n").ID}, first.ID)
	other.remember(first.Text)
	if listed := must(f.DB.Memories(ctx, f.workspace, 5)); !slices.Equal(listed, []team.Memory{second, first}) {
		f.t.Errorf("listed %v", listed)
	}
	f.expect(f.memories("When is Tuesday's deploy?"), first.Text)
	f.write(func(tx *store.Tx) error {
		for _, text := range []string{" \n", second.Text + "x"} {
			if _, err := Remember(ctx, tx, team.Memory{WorkspaceID: f.workspace, Text: text}); !errors.As(err, new(*run.InvalidError)) {
				f.t.Errorf("remember %d bytes: %v", len(text), err)
			}
		}
		for _, miss := range [][2]string{{other.workspace, first.ID}, {f.workspace, ""}, {f.workspace, "%%%%\x00"}} {
			if _, err := tx.Forget(ctx, miss[0], miss[1]); !errors.Is(err, store.ErrNotFound) {
				f.t.Errorf("forget %q: %v", miss, err)
			}
		}
		f.expect([]string{must(tx.Forget(ctx, f.workspace, strings.ToUpper(first.ID[:8]))).Text}, first.Text)
		return nil
	})
	if left := must(f.DB.Matches(ctx, must(f.DB.Scope(ctx, f.workspace)), "tuesdays", 1, 9, 9)); len(left) > 0 {
		f.t.Errorf("a forgotten memory is still indexed: %v", left)
	}
	f.expect(f.memories("Tuesday"))
	f.expect(other.memories("Tuesday"), first.Text)
}

func meaning(f fixture) {
	const car, lunch = "The automobile is in bay four.", "Lunch is served at noon."
	model := embeddingtest.New([]string{"car", "automobile"})
	var failures atomic.Int64
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		switch {
		case bytes.Contains(body, []byte("stall")):
			<-r.Context().Done()
		case failures.Add(-1) >= 0 || bytes.Contains(body, []byte("poison")):
			http.Error(w, "no", http.StatusInternalServerError)
		default:
			r.Body = io.NopCloser(bytes.NewReader(body))
			model.ServeHTTP(w, r)
		}
	}))
	defer endpoint.Close()
	other := f.another(f.t)
	other.say("Another automobile.")
	f.add(run.Message{Text: "A secret automobile.", Unlisted: true})
	f.say("poison", car, lunch)
	failures.Store(3)
	for _, name := range []string{"first", "second"} {
		f.Embedder = &embedding.Client{BaseURL: endpoint.URL, Model: name}
		ctx, stop := context.WithCancel(f.t.Context())
		var loop sync.WaitGroup
		loop.Go(func() { f.Run(ctx) })
		f.awaitVectors()
		f.remember(car)
		f.awaitVectors()
		stop()
		loop.Wait()
		f.expect(f.messages("Where did I leave my car?", 5), car)
		f.expect(f.memories("Where did I leave my car?"), car)
		f.expect(f.messages("Who composed this symphony?", 5))
	}
	if strings.Contains(fmt.Sprint(model.Requests()), "secret") {
		f.t.Error("an unlisted message was embedded")
	}
	f.expect(f.messages("car lunch poison", 1), lunch)
	f.expect(f.messages("car lunch stall", 5), lunch)
}

// awaitVectors polls, since storing vectors wakes no topic.
func (f fixture) awaitVectors() {
	for len(must(f.DB.Backlogs(f.t.Context(), f.Embedder.Model))) > 0 {
		time.Sleep(10 * time.Millisecond)
	}
}
