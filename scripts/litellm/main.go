// Command litellm converts the model list in a wheel of LiteLLM into the generated layer of Dispatch's catalogue,
// which it writes to standard output. scripts/update-catalog runs it.
package main

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/catalog"
)

const (
	listInWheel = "litellm/model_prices_and_context_window_backup.json"
	// minModels guards against a change in the list's format that would silently empty the catalogue.
	minModels = 200
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: litellm WHEEL")
	}
	if err := generate(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func generate(wheelPath string) error {
	wheel, err := zip.OpenReader(wheelPath)
	if err != nil {
		return fmt.Errorf("open %s: %w", wheelPath, err)
	}
	defer wheel.Close()
	list, err := fs.ReadFile(wheel, listInWheel)
	if err != nil {
		return fmt.Errorf("read the model list: %w", err)
	}

	models := map[string]catalog.Entry{}
	for key, listed := range gjson.ParseBytes(list).ForEach {
		model, wanted := modelOf(key.Str, listed)
		if wanted {
			models[strings.ToLower(string(model))] = entryOf(model, listed)
		}
	}
	if len(models) < minModels {
		return errors.New("the list has too few models that can be used: its format must have changed")
	}

	// A wheel's name is PACKAGE-VERSION-TAGS.
	version := strings.Split(filepath.Base(wheelPath), "-")[1]
	return write(catalog.Generated{Source: "LiteLLM " + version, Date: time.Now().UTC().Format(time.DateOnly), Models: models})
}

// write prints the catalogue with one model on each line, so that a diff shows what has changed.
func write(generated catalog.Generated) error {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(generated.Models)) {
		entry, err := json.Marshal(generated.Models[name])
		if err != nil {
			return fmt.Errorf("encode %s: %w", name, err)
		}
		lines = append(lines, fmt.Sprintf("%q: %s", name, entry))
	}
	_, err := fmt.Printf("{\"source\": %q, \"date\": %q, \"models\": {\n%s\n}}\n", generated.Source, generated.Date, strings.Join(lines, ",\n"))
	return err
}
