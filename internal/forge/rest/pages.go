package rest

import (
	"slices"

	"github.com/dispatch/dispatch/internal/forge"
)

// PageSize is the largest page of GitHub and of GitLab.
const PageSize = 100

// AllPages reads a list of GitHub or GitLab, whose pages count from one, to its end.
//
// A full page is never taken for the last, whatever its headers say. They may come from the cache,
// since a page's ETag stays the same when the list grows beyond it.
func AllPages[T any](read func(page int) (entries []T, hasNext bool, err error)) ([]T, error) {
	var all []T
	for page := 1; ; page++ {
		entries, hasNext, err := read(page)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
		if !hasNext && len(entries) != PageSize {
			return all, nil
		}
	}
}

// OldestFirst sorts updates, and keeps the latest of each item. One that changes while the pages are read may be on two of them.
func OldestFirst(updates []forge.Update) []forge.Update {
	slices.SortStableFunc(updates, func(a, b forge.Update) int { return a.UpdatedAt.Compare(b.UpdatedAt) })
	return KeepLast(updates, func(update forge.Update) forge.Item { return update.Item })
}

// KeepLast returns the last of the entries that have the same key, in their order.
func KeepLast[T any, K comparable](entries []T, key func(T) K) []T {
	last := map[K]int{}
	for i, entry := range entries {
		last[key(entry)] = i
	}
	var kept []T
	for i, entry := range entries {
		if last[key(entry)] == i {
			kept = append(kept, entry)
		}
	}
	return kept
}
