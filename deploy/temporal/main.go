// Dispatch-temporal is the Temporal server and its UI on SQLite, as dispatchd runs them.
//
//	dispatch-temporal DIR [ATTRIBUTE...]
//
// DIR holds the data. A new database starts out with the given keyword search attributes.
// The program prints one line of JSON, when it serves or has failed to, and logs to stderr.
// The line "idle" on its stdin has it give memory back to the system.
// It exits when its stdin closes. There is no orderly shutdown: whatever it has acknowledged
// is on disk, so every start is the same as a start after a crash.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
)

// announcement is the one line that the program prints to stdout: where it serves, or why it cannot.
type announcement struct {
	Address string `json:"address,omitempty"`
	UI      string `json:"ui,omitempty"`
	UIPath  string `json:"uiPath,omitempty"`
	Key     string `json:"key,omitempty"`
	Error   string `json:"error,omitempty"`
}

func main() {
	if len(os.Args) < 2 || strings.HasPrefix(os.Args[1], "-") {
		fmt.Fprintln(os.Stderr, "usage: dispatch-temporal DIR [ATTRIBUTE...]\ndispatchd starts this program; there is no need to run it by hand.")
		os.Exit(2)
	}
	go obeyParent()
	err := serve(os.Args[1], os.Args[2:])
	fmt.Fprintln(os.Stderr, err)
	_ = json.NewEncoder(os.Stdout).Encode(announcement{Error: err.Error()}) // If this fails, stderr has the error.
	os.Exit(1)
}

// obeyParent reads stdin, and exits at its end. An error also means that the parent process is gone.
func obeyParent() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if lines.Text() != "idle" {
			continue
		}
		runtime.GC() // What a sync.Pool holds outlives one collection, and FreeOSMemory makes the second.
		debug.FreeOSMemory()
		if err := unmapProgram(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	os.Exit(0)
}

// serve starts Temporal and its UI, and announces them. It returns only if something fails.
func serve(dir string, attributes []string) error {
	if err := enterFolder(dir); err != nil {
		return fmt.Errorf("open the data folder: %w", err)
	}
	if err := prepareDatabase(attributes); err != nil {
		return fmt.Errorf("the database in %s: %w", dir, err)
	}
	key, err := loadKey()
	if err != nil {
		return fmt.Errorf("the key in %s: %w", dir, err)
	}
	port, err := frontendPort()
	if err != nil {
		return fmt.Errorf("the port in %s: %w", dir, err)
	}
	if err := startServer(port, key); err != nil {
		return err
	}
	return serveUI(address(port), key, func(ui string) error {
		return json.NewEncoder(os.Stdout).Encode(announcement{Address: address(port), UI: ui, UIPath: key.uiPath(), Key: string(key)})
	})
}
