package forge

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxCacheBytes = 32 << 20
	// entryOverhead is what an entry is taken to need besides its body, which is mostly its headers.
	entryOverhead = 4 << 10
)

// etagCache makes GET requests conditional. It always asks the server, so it never gives a stale answer.
// What it saves is the download and, on GitHub, the request's cost against the rate limit.
type etagCache struct {
	next     http.RoundTripper
	maxBytes int

	mu      sync.Mutex
	entries *simplelru.LRU[cacheKey, cacheEntry]
	bytes   int
}

// cacheKey is a hash, so that the cache holds no token.
type cacheKey [sha256.Size]byte

type cacheEntry struct {
	header http.Header
	body   []byte
}

func (e cacheEntry) size() int { return len(e.body) + entryOverhead }

func newETagCache(next http.RoundTripper, maxBytes int) *etagCache {
	c := &etagCache{next: next, maxBytes: maxBytes}
	// The limit is on bytes and not on entries. NewLRU fails only for a size below one.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ cacheKey, evicted cacheEntry) { c.bytes -= evicted.size() })
	return c
}

// RoundTrip implements http.RoundTripper.
func (c *etagCache) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		return c.next.RoundTrip(request)
	}
	key := keyOf(request)
	known, isKnown := c.get(key)
	if isKnown {
		request = request.Clone(request.Context())
		request.Header.Set("If-None-Match", known.header.Get("ETag"))
	}
	response, err := c.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if isKnown && response.StatusCode == http.StatusNotModified {
		return known.answer(response), nil
	}
	isJSON := strings.Contains(response.Header.Get("Content-Type"), "json")
	if response.StatusCode != http.StatusOK || !isJSON || response.Header.Get("ETag") == "" {
		return response, nil
	}
	return c.keep(key, response)
}

// keep stores a response, unless it would take more than an eighth of the cache, and returns it unread.
func (c *etagCache) keep(key cacheKey, response *http.Response) (*http.Response, error) {
	limit := c.maxBytes / 8
	start, err := io.ReadAll(io.LimitReader(response.Body, int64(limit)+1))
	if err != nil {
		response.Body.Close()
		return nil, err
	}
	if len(start) <= limit {
		c.put(key, cacheEntry{header: response.Header.Clone(), body: bytes.Clone(start)})
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	return response, nil
}

// answer turns a 304 into the response that it stands for. Its own headers, such as those of the rate limit, are newer.
func (e cacheEntry) answer(notModified *http.Response) *http.Response {
	notModified.Body.Close()
	response := *notModified
	response.StatusCode = http.StatusOK
	response.Status = "200 OK"
	response.Header = e.header.Clone()
	maps.Copy(response.Header, notModified.Header)
	response.Header.Del("Content-Length")
	response.ContentLength = int64(len(e.body))
	response.Body = io.NopCloser(bytes.NewReader(e.body))
	return &response
}

func (c *etagCache) get(key cacheKey) (cacheEntry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries.Get(key)
}

func (c *etagCache) put(key cacheKey, entry cacheEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, entry)
	c.bytes += entry.size()
	for c.bytes > c.maxBytes {
		c.entries.RemoveOldest()
	}
}

// keyOf keeps apart the answers to different credentials, and the different forms of one resource.
func keyOf(request *http.Request) cacheKey {
	parts := []string{request.URL.String(), request.Header.Get("Accept")}
	for _, name := range credentialHeaders {
		parts = append(parts, request.Header.Get(name))
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q", parts))
}
