package snapshot

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

const (
	// maxUntrackedSize is the size of the largest untracked file that is saved. It is also GitHub's limit for a file.
	maxUntrackedSize = 100 << 20
	// maxKeySize is the largest file that is searched for a private key. A key with its certificates is far smaller.
	maxKeySize = 64 << 10
)

var (
	envFile     = regexp.MustCompile(`^\.env([._-].+)?$|.\.env$`)
	envTemplate = regexp.MustCompile(`(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults?|schema)([._-]|$)|\.(md|[cm]?[jt]s)$`)
	secretNames = []string{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".netrc", ".pgpass", ".git-credentials"}
	keyStores   = []string{".p12", ".pfx", ".jks", ".keystore", ".ppk"}

	// keyFile matches a file that is a private key, or a cloud account's JSON file with one. Code that merely quotes a key
	// does not match.
	keyFile = regexp.MustCompile(`\A\s*-----BEGIN [A-Z0-9 ]*PRIVATE KEY|(?s)\A\s*\{.*"private_key"\s*:\s*"-----BEGIN`)
	// keyBlock matches a private key among the certificates of a PEM file.
	keyBlock = regexp.MustCompile(`(?m)^-----BEGIN [A-Z0-9 ]*PRIVATE KEY`)
)

// screen returns the reason why an untracked file is not saved, which is that it is huge or looks like a secret, or "" for
// an ordinary file. The agent can have such a file saved by staging it.
func screen(root *os.Root, name string, info fs.FileInfo) run.OmissionReason {
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return ""
	}
	if info.Size() > maxUntrackedSize {
		return run.OmittedTooLarge
	}
	if hasSecretName(name) || (info.Size() <= maxKeySize && holdsPrivateKey(root, name)) {
		return run.OmittedSecret
	}
	return ""
}

func hasSecretName(name string) bool {
	base := strings.ToLower(path.Base(name))
	if envFile.MatchString(base) {
		return !envTemplate.MatchString(base)
	}
	return slices.Contains(secretNames, base) || slices.Contains(keyStores, path.Ext(base))
}

func holdsPrivateKey(root *os.Root, name string) bool {
	var content bytes.Buffer
	if _, err := disk.CopyPlain(&content, root.OpenFile, name, maxKeySize); err != nil {
		// Git cannot read the file either, and it is left out for that reason.
		return false
	}
	if !bytes.Contains(content.Bytes(), []byte("PRIVATE KEY")) {
		return false
	}
	if ext := path.Ext(name); ext == ".pem" || ext == ".key" {
		return keyBlock.Match(content.Bytes())
	}
	return keyFile.Match(content.Bytes())
}
