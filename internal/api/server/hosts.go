package server

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

func (s *server) hosts(r *http.Request) ([]run.Host, error) {
	hosts, err := s.DB.Hosts(r.Context())
	for i := range hosts {
		hosts[i].Proof = ""
	}
	return hosts, err
}

func (s *server) drain(r *http.Request, draining bool) (run.Host, error) {
	host, err := s.Hosts.Drain(r.Context(), r.PathValue("name"), draining)
	host.Proof = ""
	return host, err
}

func (s *server) disk(r *http.Request) (api.Disk, error) {
	ctx := r.Context()
	trees, err := s.Trees.Usage(ctx)
	usage := api.Disk{Spaces: []api.Use{}}
	var spaces int64
	for id, size := range trees.Spaces {
		space, _ := s.DB.Space(ctx, id)
		spaces, usage.Spaces = spaces+size, append(usage.Spaces, api.Use{Name: cmp.Or(space.Name, id), Bytes: size})
	}
	slices.SortFunc(usage.Spaces, func(a, b api.Use) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name)) })
	sizeOf := func(names ...string) (total int64) {
		for _, name := range names {
			size, failure := disk.Size(ctx, s.Home.Path(name))
			total, err = total+size, cmp.Or(err, failure)
		}
		return total
	}
	usage.Parts = []api.Use{
		{Name: "spaces", Bytes: spaces}, {Name: "ready trees", Bytes: trees.Pool}, {Name: "mirrors", Bytes: trees.Mirrors}, {Name: "saved work", Bytes: trees.Saved},
		{Name: "package caches", Bytes: sizeOf("downloads", "caches")}, {Name: "journals", Bytes: sizeOf("runs")},
		{Name: "database", Bytes: sizeOf("dispatch.db", "dispatch.db-wal")}, {Name: "Temporal", Bytes: sizeOf("temporal")}, {Name: "being deleted", Bytes: trees.Trash},
		{Name: "reserve", Bytes: sizeOf(disk.ReserveFile)},
	}
	return usage, err
}
