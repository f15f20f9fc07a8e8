package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/forge"
)

// lossyForge stands between the server and Gitea. It passes every request on, and loses some of the responses.
type lossyForge struct {
	// losing turns the losses on.
	losing atomic.Bool

	mu     sync.Mutex
	random *rand.Rand
	// lost counts the lost responses to requests that change something, and repeated the webhooks that were sent again.
	lost, repeated int
}

func (l *lossyForge) oneIn(n int, count *int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	hit := l.losing.Load() && l.random.IntN(n) == 0
	if hit && count != nil {
		*count++
	}
	return hit
}

func (l *lossyForge) serve(t *testing.T, giteaURL string) string {
	target, _ := url.Parse(giteaURL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A request that has been sent takes effect, whatever becomes of its sender.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		r = r.WithContext(ctx)
		r.Body = io.NopCloser(bytes.NewReader(body))
		changes := r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "git-upload-pack")
		if (changes && l.oneIn(2, &l.lost)) || (strings.HasPrefix(r.URL.Path, "/api/") && l.oneIn(40, nil)) {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// relay passes Gitea's webhooks on to the server, and repeats many of them, at once or later.
func (l *lossyForge) relay(w *world) string {
	var repeats sync.WaitGroup
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		send := func() {
			announced, _ := w.home.Server()
			request, err := http.NewRequest(http.MethodPost, announced.URL+r.URL.Path, bytes.NewReader(body))
			if err != nil {
				return
			}
			request.Header = r.Header
			if response, err := http.DefaultClient.Do(request); err == nil {
				response.Body.Close()
			}
		}
		send()
		for delay := time.Duration(0); delay < 4*time.Second && l.oneIn(2, &l.repeated); delay += 2 * time.Second {
			repeats.Go(func() { time.Sleep(delay); send() })
		}
	}))
	w.t.Cleanup(func() { server.Close(); repeats.Wait() })
	return server.URL
}

// TestChaosPullRequests takes issues to merged pull requests while the server and Temporal are killed, the forge's responses
// are lost and its webhooks repeated. Each journey checks that no comment, commit or merge came twice.
func TestChaosPullRequests(t *testing.T) {
	if os.Getenv("DISPATCH_CHAOS_FORGE_KILLS") == "" {
		t.Skip("this is a part of `make chaos`")
	}
	kills, seed := numberFromEnv(t, "DISPATCH_CHAOS_FORGE_KILLS", 0), numberFromEnv(t, "DISPATCH_CHAOS_SEED", uint64(rand.Uint32()))
	t.Logf("DISPATCH_CHAOS_SEED=%d", seed)
	lossy := &lossyForge{random: rand.New(rand.NewPCG(seed, 1))}
	f := newForgeWorld(t, setup{serverEnv: []string{"DISPATCH_FORGE_POLL=1s"}}, func(url string) string { return lossy.serve(t, url) })
	webhooks := lossy.relay(f.world)

	var journeys sync.WaitGroup
	var merged atomic.Int64
	var ending atomic.Bool
	for i := range 3 {
		repo := f.newForgeRepo(fmt.Sprint("app-", i), nil)
		watch := f.watch(repo, "--merge", "merge")
		repo.AddWebhook(t, webhooks+watch.WebhookPath, watch.WebhookSecret)
		own := f.in(t)
		journeys.Go(func() {
			for ok := true; ok && !ending.Load(); {
				ok = t.Run(repo.Path, func(t *testing.T) {
					f := f.with(own.in(t))
					f.journey(repo, func(head string, state forge.CheckState) { repo.SetStatus(t, head, "test", state, "") })
					merged.Add(1)
				})
			}
			if pulls, opened := len(f.pullsOf(repo)), len(repo.PullRequestNumbers(t)); pulls != opened {
				t.Errorf("%s has %d pull requests for %d tasks", repo.Path, opened, pulls)
			}
		})
	}
	lossy.losing.Store(true)
	random := rand.New(rand.NewPCG(seed, 0))
	var killed uint64
	for ; killed < kills && !t.Failed(); killed++ {
		time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond)
		if killed%4 != 3 || !f.killTemporal() {
			f.restart(syscall.SIGKILL)
		}
	}
	ending.Store(true)
	journeys.Wait()

	chains := map[string]bool{}
	for _, l := range (&chaos{world: f.world}).runs() {
		chains[l.ChainID] = true
	}
	if len(chains) != 4*int(merged.Load()) {
		t.Errorf("%d journeys took %d runs, want four each", merged.Load(), len(chains))
	}
	t.Logf("%d journeys through %d kills, %d lost responses to changes and %d repeated webhooks", merged.Load(), killed, lossy.lost, lossy.repeated)
}
