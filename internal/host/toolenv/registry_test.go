package toolenv

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"path"
	"testing"
	"testing/fstest"

	"github.com/dispatch/dispatch/internal/gateway/egress/egresstest"
)

// registry serves one tiny package each to go, npm and pip, and notes which archives were downloaded.
func registry(t *testing.T, downloads *egresstest.Notes) http.Handler {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text), Mode: 0o644} }
	zipped := func(files map[string]string) string {
		var out bytes.Buffer
		archive := zip.NewWriter(&out)
		for name, content := range files {
			w, err := archive.Create(name)
			check(t, err)
			_, err = w.Write([]byte(content))
			check(t, err)
		}
		check(t, archive.Close())
		return out.String()
	}
	var tarball bytes.Buffer
	compressor := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(compressor)
	check(t, errors.Join(archive.AddFS(fstest.MapFS{"package/package.json": file(`{"name":"tiny","version":"1.0.0"}`)}), archive.Close(), compressor.Close()))
	digest := sha512.Sum512(tarball.Bytes())
	const wheel = "/pip/files/tiny-1.0-py3-none-any.whl"
	pages := map[string]string{
		"/go/example.com/tiny/@v/v1.0.0.info": `{"Version":"v1.0.0"}`,
		"/go/example.com/tiny/@v/v1.0.0.mod":  "module example.com/tiny\n",
		"/go/example.com/tiny/@v/v1.0.0.zip":  zipped(map[string]string{"example.com/tiny@v1.0.0/tiny.go": "package tiny\n"}),
		"/npm/tiny/-/tiny-1.0.0.tgz":          tarball.String(),
		wheel: zipped(map[string]string{
			"tiny.py": "", "tiny-1.0.dist-info/RECORD": "", "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
			"tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		}),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin := map[bool]string{true: "http://", false: "https://"}[r.TLS == nil] + r.Host
		switch page := pages[r.URL.Path]; {
		case r.URL.Path == "/npm/tiny":
			fmt.Fprintf(w, `{"name":"tiny","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"tiny","version":"1.0.0",
				"dist":{"tarball":"%s/npm/tiny/-/tiny-1.0.0.tgz","integrity":"sha512-%s"}}}}`, origin, base64.StdEncoding.EncodeToString(digest[:]))
		case r.URL.Path == "/pip/simple/tiny/":
			fmt.Fprintf(w, `<!DOCTYPE html><a href="%s%s">tiny</a>`, origin, wheel)
		case page == "":
			http.NotFound(w, r)
		default:
			if kind := path.Ext(r.URL.Path); kind != ".info" && kind != ".mod" {
				downloads.Add(kind)
			}
			w.Header().Set("Cache-Control", "max-age=86400, immutable")
			w.Header().Set("Content-Length", fmt.Sprint(len(page)))
			fmt.Fprint(w, page)
		}
	})
}
