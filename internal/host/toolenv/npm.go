package toolenv

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// npmVariable matches a reference to an environment variable in an npmrc file, such as ${NPM_TOKEN}.
var npmVariable = regexp.MustCompile(`\$\{[^${}]+\}`)

// readNPM reads npm's default registry, the registries of its scopes, and its certificates.
func (r *reader) readNPM() {
	config := r.readNPMConfig()
	r.addCertificates("npm_config_cafile", config["cafile"])
	firstMirror := len(r.Host.Mirrors)
	for _, key := range slices.Sorted(maps.Keys(config)) {
		isDefault := key == "registry"
		isScoped := strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
		if config[key] == "" || (!isDefault && !isScoped) {
			continue
		}
		sandboxURL := r.addMirror("npm's "+key, config[key], func(mirror *egress.Mirror) {
			if login := npmLogin(config, mirror.URL); login != "" {
				mirror.Login = login
			}
			if isDefault {
				r.assignStandIn(mirror)
			}
			if mirror.StandIn != "" {
				// With this, lock files keep the real URLs of tarballs, and npm still fetches those from the stand-in.
				r.setEnv("npm_config_replace_registry_host", mirror.URL.Hostname())
			}
		})
		r.setNPM(key, sandboxURL)
	}
	proxy := cmp.Or(config["https-proxy"], config["proxy"])
	if proxy != "false" && proxy != "null" {
		r.addToolProxy("npm's proxy", proxy, firstMirror, "registry.npmjs.org", "registry.yarnpkg.com")
	}
}

// setNPM gives a setting to npm, and to pnpm, which from version 11 on reads only variables of its own.
func (r *reader) setNPM(key, value string) {
	r.setEnv("npm_config_"+key, value)
	r.setEnv("pnpm_config_"+key, value)
}

// readNPMConfig merges the machine's and the user's npmrc files with the environment, in npm's order of precedence.
func (r *reader) readNPMConfig() map[string]string {
	config := r.readKeyValues(
		filepath.Join(r.root, "etc/npmrc"),
		filepath.Join(r.root, "usr/etc/npmrc"),
		filepath.Join(r.root, "usr/local/etc/npmrc"),
		r.npmEnv("globalconfig"),
		cmp.Or(r.npmEnv("userconfig"), filepath.Join(r.home, ".npmrc")),
	)
	expand := func(reference string) string { return r.getenv(strings.Trim(reference, "${}?")) }
	for key, value := range config {
		config[key] = npmVariable.ReplaceAllStringFunc(value, expand)
	}
	for _, key := range []string{"registry", "cafile"} {
		config[key] = cmp.Or(r.npmEnv(key), config[key])
	}
	return config
}

// npmEnv returns a setting of npm's from the environment, where its name may be in upper or lower case.
func (r *reader) npmEnv(key string) string {
	name := "npm_config_" + key
	return cmp.Or(r.getenv(strings.ToUpper(name)), r.getenv(name))
}

// npmLogin returns the Authorization header for a registry, or "". Like npm, it looks for a credential
// under the registry's own path first, and then under each parent of that.
func npmLogin(config map[string]string, registry url.URL) string {
	for folder := path.Clean("/" + registry.Path); ; folder = path.Dir(folder) {
		prefix := "//" + registry.Host + strings.TrimSuffix(folder, "/")
		get := func(key string) string { return cmp.Or(config[prefix+"/:"+key], config[prefix+":"+key]) }
		if token := get("_authToken"); token != "" {
			return "Bearer " + token
		}
		if auth := get("_auth"); auth != "" {
			return "Basic " + auth
		}
		if user := get("username"); user != "" {
			if password, err := base64.StdEncoding.DecodeString(get("_password")); err == nil {
				return egress.BasicAuth(url.UserPassword(user, string(password)))
			}
		}
		if folder == "/" {
			return ""
		}
	}
}

// nodeProxyWarning is the code of the warning with which some versions of Node greet NODE_USE_ENV_PROXY.
const nodeProxyWarning = "UNDICI-EHPA"

// nodeWarnsOfProxy asks Node itself, since older versions refuse to start with the option that hides the warning.
func nodeWarnsOfProxy() bool {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	node := exec.CommandContext(ctx, "node", "--eval=0")
	node.Env = append(os.Environ(), "NODE_USE_ENV_PROXY=1", "HTTP_PROXY=http://127.0.0.1:1", "NODE_OPTIONS=")
	output, _ := node.CombinedOutput() // Without Node there is no warning.
	return bytes.Contains(output, []byte(nodeProxyWarning))
}
