package model

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// Object is a JSON reply.
type Object = map[string]any

// Raw is a reply that is not JSON.
type Raw []byte

// Respond writes a reply, with the forge's date and an ETag that depends on the body alone, as on GitHub and GitLab.
// A 304 repeats none of the other headers.
func (h *Host) Respond(w http.ResponseWriter, r *http.Request, status int, reply any) {
	body, isRaw := reply.(Raw)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if !isRaw && reply != nil {
		body, _ = json.Marshal(reply) // The replies are made of plain values.
		w.Header().Set("Content-Type", "application/json")
	}
	if r.Method == http.MethodGet && status == http.StatusOK {
		tag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(body))
		if r.Header.Get("If-None-Match") == tag {
			clear(w.Header())
			status, body = http.StatusNotModified, nil
		}
		w.Header().Set("ETag", tag)
	}
	if status != http.StatusNotModified {
		h.fullAnswers++
	}
	w.Header().Set("Date", h.Now().Format(http.TimeFormat))
	w.WriteHeader(status)
	_, _ = w.Write(body) // A client that has left needs no answer.
}

// FullAnswers counts the responses other than 304, which are those that count against GitHub's rate limit. The host must not be locked.
func (h *Host) FullAnswers() int {
	h.Lock()
	defer h.Unlock()
	return h.fullAnswers
}

// Page returns the part of a list that a request asks for with page and per_page, and the number of the next page, or zero.
func Page[T any](r *http.Request, all []T) (entries []T, next int) {
	page, _ := strconv.Atoi(r.FormValue("page")) // Both have a default.
	size, err := strconv.Atoi(r.FormValue("per_page"))
	if err != nil {
		size = 20
	}
	page, size = max(page, 1), min(size, 100)
	if page*size < len(all) {
		next = page + 1
	}
	return append([]T{}, all[min((page-1)*size, len(all)):min(page*size, len(all))]...), next
}

// Map renders each entry of a list.
func Map[T any](entries []T, render func(T) Object) []Object {
	objects := []Object{}
	for _, entry := range entries {
		objects = append(objects, render(entry))
	}
	return objects
}

// UpdatedSince returns the items that changed at or after a time in the form of RFC 3339, or all if that is empty, the latest first.
func (r *Repo) UpdatedSince(text string) []*Item {
	since, _ := time.Parse(time.RFC3339, text)
	items := slices.DeleteFunc(slices.Clone(r.Items), func(item *Item) bool { return item.UpdatedAt.Before(since) })
	slices.SortFunc(items, func(a, b *Item) int { return b.UpdatedAt.Compare(a.UpdatedAt) })
	return items
}
