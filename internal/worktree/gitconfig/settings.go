// Package gitconfig reads the settings that decide what the user's own git would commit, and gives them to a tree.
package gitconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Settings holds what determines a commit's content, apart from the repo's tracked files. It contains no command, so it is
// safe to store and to show to an agent.
type Settings struct {
	// Ignore has the rules of the global ignore file, and then those of info/exclude.
	Ignore string `json:"ignore,omitempty"`
	// Attributes is the text of info/attributes, and GlobalAttributes that of core.attributesFile.
	Attributes       string `json:"attributes,omitempty"`
	GlobalAttributes string `json:"globalAttributes,omitempty"`
	// NormalizeLineEnds is true if core.autocrlf turns CRLF into LF on commit.
	NormalizeLineEnds bool `json:"normalizeLineEnds,omitempty"`
	// Filters has the names of the checkout's filter drivers other than LFS, one to a line.
	Filters string `json:"filters,omitempty"`
	// HooksPath is core.hooksPath, if that is a folder inside the checkout, as a path from its top.
	HooksPath string `json:"hooksPath,omitempty"`
	// OutsideHooks names the checkout's commit hooks that are in no such folder, and that a tree therefore lacks.
	OutsideHooks string `json:"outsideHooks,omitempty"`
}

// Config returns those settings that are git configuration, as KEY=VALUE. It uses core.autocrlf=input even if the user has
// "true". Both give the same commits, and "input" leaves the tree's files as they are stored.
func (s Settings) Config() []string {
	if !s.NormalizeLineEnds {
		return nil
	}
	return []string{"core.autocrlf=input", "core.safecrlf=false"}
}

// Install writes the settings into a tree that no agent has touched. The user's ignore rules go before the tree's own.
func (s Settings) Install(tree string) error {
	gitDir := filepath.Join(tree, ".git")
	if s.Ignore != "" {
		path := filepath.Join(gitDir, "info", "exclude")
		own, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.WriteFile(path, append([]byte(s.Ignore), own...), 0o666); err != nil {
			return err
		}
	}
	config := s.Config()
	if s.GlobalAttributes != "" {
		// The path is relative to the tree's top, so that the tree can be moved.
		config = append(config, "core.attributesFile=.git/"+GlobalAttributesFile)
	}
	if s.HooksPath != "" {
		config = append(config, "core.hooksPath="+s.HooksPath)
	}
	if err := s.WriteAttributes(gitDir); err != nil {
		return err
	}
	return Append(gitDir, config)
}

// GlobalAttributesFile is where WriteAttributes puts the global attributes, in a git folder.
const GlobalAttributesFile = "info/global-attributes"

// WriteAttributes writes the attribute files into a git folder. It leaves core.attributesFile to the caller.
func (s Settings) WriteAttributes(gitDir string) error {
	for name, text := range map[string]string{"info/attributes": s.Attributes, GlobalAttributesFile: s.GlobalAttributes} {
		if text == "" {
			continue
		}
		if err := os.MkdirAll(filepath.Join(gitDir, "info"), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(gitDir, name), []byte(text), 0o666); err != nil {
			return err
		}
	}
	return nil
}

// Append adds KEY=VALUE settings to a git folder's config file, without running git. They must need no quoting.
func Append(gitDir string, settings []string) error {
	if len(settings) == 0 {
		return nil
	}
	var text strings.Builder
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		dot := strings.LastIndex(key, ".")
		section := key[:dot]
		if name, subsection, found := strings.Cut(section, "."); found {
			section = fmt.Sprintf("%s %q", name, subsection)
		}
		fmt.Fprintf(&text, "[%s]\n\t%s = %s\n", section, key[dot+1:], value)
	}
	file, err := os.OpenFile(filepath.Join(gitDir, "config"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text.String())
	return errors.Join(err, file.Close())
}
