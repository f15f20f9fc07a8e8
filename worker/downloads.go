package worker

import (
	"github.com/dispatch/dispatch/internal/gateway/egress/downloads"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

// maxDownloads bounds the shared package files. On a small disk they get a twentieth of it.
const maxDownloads = 10 << 30

func (d *daemon) downloadStore() *downloads.Store {
	limit := uint64(maxDownloads)
	if _, total, err := disk.Room(string(d.dir)); err == nil && total > 0 {
		limit = min(limit, total/20)
	}
	return downloads.NewStore(d.dir.Path("downloads"), int64(limit))
}
